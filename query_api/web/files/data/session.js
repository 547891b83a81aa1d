// The token, which lasts as long as the tab. It is no cookie, so the browser never sends it for another site.

const KEY = `phaseline token ${new URL(".", document.baseURI).pathname}`;

function stored() {
  try {
    return sessionStorage.getItem(KEY);
  } catch {
    return null; // The browser is set to keep no data for sites.
  }
}

/** `refusal` is set once the server has asked for a token, or for another one. */
export const session = { token: stored(), refusal: null };

// Loading afresh leaves nothing in memory that was read with the token before.
export function signIn(token) {
  sessionStorage.setItem(KEY, token);
  location.reload();
}

export function signOut() {
  sessionStorage.removeItem(KEY);
  location.reload();
}
