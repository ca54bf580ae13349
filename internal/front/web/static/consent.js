// Signs in, shows what an OAuth client asks for, and sends the decision.
//
// The session is in this variable alone, and ends with the decision. So a site that opens this page, or loads another
// request into it, never finds it signed in, and cannot turn a stray click into an approval.
import { parse } from "./morph.js";
import { codeFor, explain, result, send, startSession } from "./server.js";

const step = document.getElementById("step");
const signInForm = document.getElementById("sign-in-form");
let headers, busy;

async function signIn() {
  const proof = signInForm.elements.proof.value.trim();
  signInForm.reset();
  const linked = new URLSearchParams(proof.split("#")[1]).get("code");
  const { key } = await startSession("consent/session", linked ?? (await codeFor(encodeURIComponent(proof))));
  headers = { "Sublet-Session": key };
  const reply = await send("consent", location.search, { headers });
  if (!reply.headers.get("Content-Type").startsWith("text/html")) await result(reply);
  step.replaceChildren(parse(await reply.text()));
  step.querySelector("h1").focus();
}

async function decide(form, button) {
  const body = JSON.stringify(Object.fromEntries(new FormData(form, button)));
  const next = await result(await send("consent", location.search, { method: "POST", headers, body }));
  location.replace(next.location);
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (busy) return;
  busy = true;
  const form = event.target;
  form.querySelector("[role=alert]").replaceChildren();
  try {
    await (form === signInForm ? signIn() : decide(form, event.submitter));
  } catch (error) {
    if (error.status === 401 && form !== signInForm) step.replaceChildren(signInForm);
    step.querySelector("[role=alert]").textContent = explain(error);
  } finally {
    busy = false;
  }
});

// Shown any sooner, the form would be sent by the browser itself, which the page's policy refuses.
if (signInForm) {
  signInForm.hidden = false;
  signInForm.elements.proof.focus();
}
