// Calls to the server, and the session that they are made in. It lasts as long as the tab.

// A Refusal is an answer that says no. Any other error means that there was no answer.
export class Refusal extends Error {
  constructor(status, message) {
    super(message[0].toUpperCase() + message.slice(1) + ".");
    this.status = status;
  }
}

export const explain = (error) => (error instanceof Refusal ? error.message : "The server cannot be reached.");

// isFinal reports whether asking again would only get the same status, and add it to the audit trail.
export const isFinal = (status) => status >= 400 && status < 500 && status !== 429;

export const session = () => JSON.parse(sessionStorage.getItem("session"));
export const forgetSession = () => sessionStorage.removeItem("session");

// send asks for a path beneath a folder. Paths come from the address bar, so they must not
// lead out of it: this origin also serves files from sandboxes.
export function send(folder, path, options = {}) {
  const base = new URL(folder, location.href).href;
  const url = new URL(base + path).href;
  if (!url.startsWith(base)) throw new Refusal(404, "the dashboard has no such page");
  return fetch(url, { headers: { "Sublet-Session": session()?.key ?? "" }, redirect: "error", ...options });
}

// result returns the JSON of a reply, or throws its refusal.
export async function result(reply) {
  const body = await reply.json();
  if (!reply.ok) throw new Refusal(reply.status, body.error.message);
  return body;
}

// startSession trades a link's code for a session: the dashboard's, or the consent page's.
export async function startSession(route, code) {
  return result(await send(route, "", { method: "POST", headers: { "Sublet-Session": code } }));
}

// codeFor returns the code of a new link that acts as a token.
export async function codeFor(token) {
  const headers = { Authorization: `Bearer ${token}` };
  return (await result(await send("../v1/dashboard/links", "", { method: "POST", headers }))).code;
}

export async function signInWithCode(code) {
  sessionStorage.setItem("session", JSON.stringify(await startSession("session", code)));
}

export const signInWithToken = async (token) => signInWithCode(await codeFor(token));

// pause waits for a time, and then until someone can see the page.
export async function pause(milliseconds) {
  await new Promise((done) => setTimeout(done, milliseconds));
  while (document.hidden) await new Promise((done) => document.addEventListener("visibilitychange", done, { once: true }));
}

// backoff is how long to wait before the next request, after some failures in a row.
export const backoff = (usual, failures) => Math.min(usual * 2 ** failures, 15000);
