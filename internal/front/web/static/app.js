// Shows the view that the address names, keeps it fresh, and sends its forms.
import { morph, parse } from "./morph.js";
import { followOutput } from "./output.js";
import {
  explain, forgetSession, isFinal, backoff, pause, result, send, session, signInWithCode, signInWithToken,
} from "./server.js";

const refreshInterval = 2000;

const byID = (id) => document.getElementById(id);
const [view, signInPage, tokenForm, offline] = ["view", "sign-in", "token-form", "offline"].map(byID);

let watching, shownPath, noticeTimer;

async function navigate() {
  watching?.abort();
  const link = new URLSearchParams(location.hash.slice(1));
  if (!location.hash.startsWith("#/") && link.has("code")) {
    history.replaceState(null, "", link.has("project") ? `#/projects/${encodeURIComponent(link.get("project"))}` : "#");
    try {
      await signInWithCode(link.get("code"));
    } catch (error) {
      if (!session()) return askToSignIn(explain(error));
      notify(explain(error), "bad");
    }
  }
  if (!session()) return askToSignIn("");
  if (!location.hash.startsWith("#/")) history.replaceState(null, "", `#${session().home}`);
  watch();
}

function askToSignIn(why) {
  watching?.abort();
  followOutput(null);
  forgetSession();
  byID("confirm").close();
  view.replaceChildren();
  [shownPath, signInPage.hidden, offline.textContent, document.title] = [undefined, false, "", "Sign in · Sublet"];
  tokenForm.querySelector(".problem").textContent = why;
}

// watch shows the current view now, and again until another takes its place or it is refused.
async function watch() {
  watching?.abort();
  const { signal } = (watching = new AbortController());
  const route = location.hash.slice(2);
  for (let failures = 0; !signal.aborted; ) {
    const began = performance.now();
    try {
      const reply = await send("views/", route, { signal });
      // What is no view throws here: a refusal in JSON, or a passing failure such as a proxy's page.
      if (!reply.headers.get("Content-Type").startsWith("text/html") || reply.status > 500) await result(reply);
      show(route.split("?")[0], await reply.text());
      if (isFinal(reply.status)) return;
      failures = reply.ok ? 0 : failures + 1;
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === 401) return askToSignIn(error.message);
      if (isFinal(error.status)) return notify(error.message, "bad");
      offline.textContent = `${explain(error)} Trying again…`;
      failures++;
    }
    // A view that is slow to make, such as a search of a long trail, is asked for less often.
    await pause(backoff(Math.max(refreshInterval, 4 * (performance.now() - began)), failures));
  }
}

function show(path, html) {
  [signInPage.hidden, offline.textContent] = [true, ""];
  if (path === shownPath) {
    morph(view, parse(html));
  } else {
    view.replaceChildren(parse(html));
    scrollTo(0, 0);
    if (shownPath !== undefined) view.querySelector("h1").focus({ preventScroll: true });
    shownPath = path;
  }
  document.title = `${view.querySelector("main").dataset.title} · Sublet`;
  followOutput(view.querySelector("[data-output]"));
}

function notify(message, tone = "") {
  const notice = Object.assign(byID("notice"), { textContent: message, className: tone });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.textContent = ""), 6000);
}

function confirmed({ question, consequence }, button) {
  const dialog = byID("confirm");
  byID("question").textContent = question;
  byID("consequence").textContent = consequence;
  Object.assign(byID("consent"), { textContent: button.textContent, className: `primary ${button.className}` });
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((answer) => dialog.addEventListener("close", () => answer(dialog.returnValue === "yes"), { once: true }));
}

async function post(form) {
  // Read first: the view goes on changing while the question is open.
  const [path, body] = [form.dataset.post.slice(1), JSON.stringify(Object.fromEntries(new FormData(form)))];
  if (form.dataset.question) {
    if (!(await confirmed(form.dataset, form.querySelector("button")))) return;
    notify("Working…");
  }
  const { message } = await result(await send("actions/", path, { method: "POST", body }));
  form.closest("dialog")?.close();
  form.reset();
  notify(message);
  navigate();
}

async function signIn() {
  const token = tokenForm.elements.token.value.trim();
  tokenForm.reset();
  await signInWithToken(token);
  navigate();
}

async function signOut() {
  try {
    await result(await send("session", "", { method: "DELETE" }));
    askToSignIn("");
  } catch (error) {
    askToSignIn(error.status === 401 ? "" : "This tab has forgotten its session, but could not tell the server to end it.");
  }
  history.replaceState(null, "", "#");
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method === "dialog") return;
  event.preventDefault();
  const problem = form.querySelector(".problem");
  problem?.replaceChildren();
  try {
    await (form === tokenForm ? signIn() : post(form));
  } catch (error) {
    if (problem) problem.textContent = explain(error);
    else notify(explain(error), "bad");
  }
});

document.addEventListener("click", ({ target }) => {
  const data = target.closest("button")?.dataset ?? {};
  if ("opens" in data) byID(data.opens).showModal();
  if ("closes" in data) target.closest("dialog").close();
  if ("skip" in data) view.querySelector("h1").focus();
  if ("signOut" in data) signOut();
});

// What was typed in a dialog, such as a secret, does not outlast it. The event does not bubble.
document.addEventListener("close", ({ target }) => {
  target.querySelector("form").reset();
  target.querySelector(".problem")?.replaceChildren();
}, { capture: true });

addEventListener("hashchange", navigate);
navigate();
