// Keeps the last answer on the screen while the next is read, so that typing and paging do not make the view jump.

const last = new Map();

/** `subject` says which answers may stand in for each other. Gives `[answer, isOutdated]`. */
export function orLast(subject, answer) {
  if (answer) last.set(subject, answer);
  return [last.get(subject), !answer];
}

export const forgetLastAnswers = () => last.clear();
