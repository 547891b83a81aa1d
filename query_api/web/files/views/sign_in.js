// What the page shows in place of everything else when the server wants a token.

import { session, signIn } from "../data/session.js";
import { h } from "../dom.js";

function submit(event) {
  event.preventDefault();
  signIn(event.target.elements.token.value.trim());
}

export function signInView() {
  const field = h("input", {
    name: "token",
    type: "password",
    autocomplete: "current-password",
    required: "",
    pattern: "\\s*[!-~]+\\s*",
    title: "One token, without spaces",
  });
  return h(
    "main",
    { key: "sign in" },
    h(
      "form",
      { class: "card sign-in", onsubmit: submit },
      h("h1", {}, "Sign in to Phaseline"),
      h("p", {}, "This server needs a token for reading. The page keeps it until you close this tab."),
      session.token && h("p", { class: "notice bad", role: "alert" }, `Refused: ${session.refusal}.`),
      h("label", { class: "stack" }, "Token", field),
      h("button", {}, "Sign in"),
    ),
  );
}
