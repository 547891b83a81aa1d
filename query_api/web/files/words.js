// Small pieces of English.

const NUMBER = new Intl.NumberFormat("en");

export const number = (value) => NUMBER.format(value);
export const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;
export const spaced = (name) => name.replaceAll("_", " ");
export const heading = (name) => spaced(name).replace(/^./, (first) => first.toUpperCase());
export const inNaturalOrder = new Intl.Collator("en", { numeric: true }).compare;
