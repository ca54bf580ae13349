// Uses the dashboard in Chromium, as the admin and as a project. Its settings come as JSON on stdin.
import assert from "node:assert/strict";
import { json } from "node:stream/consumers";
import { chromium } from "playwright-core";

const settings = await json(process.stdin);
const project = "/projects/default";
const hostile = `"'></pre><img src=x onerror=alert(1)><script>alert(1)</script>`;

async function call(method, path, body, token = settings.token) {
  const reply = await fetch(`${settings.url}/v1${path}`, { method, body: JSON.stringify(body), headers: { Authorization: `Bearer ${token}` } });
  assert.ok(reply.ok, `${method} ${path}: ${await reply.clone().text()}`);
  return reply.json();
}
const asAdmin = (method, path, body) => call(method, path, body, settings.adminToken);

const browser = await chromium.launch({
  executablePath: settings.chromium,
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
const context = await browser.newContext();
context.setDefaultTimeout(60_000);

// Faults are what must never happen: an uncaught error, an alert, a breach of the policy, or a request to elsewhere.
const faults = [];
context.on("weberror", (fault) => faults.push(fault.error().stack));
context.on("dialog", (dialog) => faults.push(`alert ${dialog.message()}`));
context.on("console", (message) => message.type() === "error" && !/status of 4\d\d|ERR_INTERNET_DISCONNECTED/.test(message.text()) && faults.push(message.text()));
context.on("request", (request) => request.url().startsWith(settings.url) || request.url() === settings.adminFile || faults.push(request.url()));

const page = await context.newPage();
const see = (text, within = "body") => page.locator(within).getByText(text).filter({ visible: true }).first().waitFor();
const heading = (name) => page.getByRole("heading", { name, level: 1 }).waitFor();
const button = (name) => page.getByRole("button", { name, exact: true });
const follow = (name) => page.getByRole("link", { name, exact: true }).first().click();
const visit = (route) => page.goto(`${settings.url}/ui/#${route}`);
const stored = () => page.evaluate(() => JSON.stringify([{ ...sessionStorage }, { ...localStorage }, location.href]));
const output = () => page.getByRole("log").textContent();

async function section(name, title = name) {
  await page.getByRole("navigation", { name: "Sections" }).getByRole("link", { name }).click();
  await heading(title);
}

async function confirm(name, verb, notice) {
  await button(name).click();
  await page.getByRole("dialog").getByRole("button", { name: verb, exact: true }).click();
  await see(notice, "#notice");
}

// checkPage holds for every page: hostile text has made no element, each field has a label, and a phone need not scroll sideways.
async function checkPage() {
  assert.equal(await page.locator("main img[onerror], #view script").count(), 0);
  assert.deepEqual(await page.locator("input:not([type=hidden]), select, textarea").evaluateAll((all) => all.filter((field) => !field.labels.length).map((field) => field.name)), []);
  await page.setViewportSize({ width: 380, height: 700 });
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${page.url()} is too wide`);
  await page.setViewportSize({ width: 1280, height: 800 });
}

let sandbox;

const steps = {
  async "the link signs in once"() {
    await page.goto(settings.adminFile, { waitUntil: "commit" });
    await heading("All projects");
    assert.doesNotMatch(await stored(), /code=|sbl_/);
    await checkPage();
    const second = await context.newPage();
    const policy = (await second.goto(settings.adminLink)).headers()["content-security-policy"];
    assert.match(policy, /default-src 'none'.*frame-ancestors 'none'/);
    assert.doesNotMatch(policy, /unsafe/);
    await second.getByRole("alert").getByText("has been used").waitFor();
    await second.close();
  },

  async "work appears without a reload, and focus stays"() {
    await follow("default");
    await see("No sandboxes here");
    await page.getByRole("link", { name: "Queued jobs" }).focus();
    sandbox = (await call("POST", "/sandboxes", { network: true, metadata: { [hostile]: hostile } })).sandbox_id;
    await call("POST", `/sandboxes/${sandbox}/exec`, { cmd: `curl -s http://blocked.test # \u202e${hostile}` });
    await see("blocked.test");
    await see(hostile, `#${sandbox}`);
    assert.match(await page.locator(":focus").textContent(), /Queued jobs/);
    await checkPage();
    await follow("Sublet");
    await see(hostile, "#work-default");
  },

  async "output is live, and stays text"() {
    const processes = `/sandboxes/${sandbox}/processes`;
    const id = (await call("POST", processes, { cmd: "cat", stdin: true })).process_id;
    const print = (data) => call("POST", `${processes}/${id}/stdin`, { data });
    await follow(sandbox);
    await print(`\x1b[31m${hostile}\x1b[0m\r\n10%\r`);
    await see("10%", "[role=log]");
    await print("100%\r");
    await see("100%", "[role=log]");
    await print("\nend\n");
    await see("end", "[role=log]");
    assert.equal((await output()).replaceAll("\r", ""), `${hostile}\n100%\nend\n`);
    await see("⟨U+202E⟩");
    const measured = (await call("GET", `/sandboxes/${sandbox}`)).usage;
    assert.equal(await page.locator(".chart .curve").count(), ["cpu_seconds", "memory_bytes"].filter((figure) => figure in measured).length);
    await checkPage();

    await confirm(`Stop ${id}`, "Stop", `Stopped ${id}`);
    assert.equal((await call("GET", `${processes}/${id}`)).reason, "killed");
  },

  async "a blocked host is allowed, after a question"() {
    const allowed = async () => (await asAdmin("GET", `${project}/network`)).allow_hosts;
    await section("Network");
    await button("Allow blocked.test").press("Enter");
    await page.keyboard.press("Escape");
    await confirm("Remove listed.test", "Remove", "Removed listed.test");
    assert.deepEqual(await allowed(), []);
    await confirm("Allow blocked.test", "Allow", "Allowed blocked.test");
    await see("project allows it");
    const field = page.getByLabel("CIDR range");
    await field.fill(hostile);
    await field.press("Enter");
    await see("is not a name");
    await field.fill("*.added.test:443");
    await button("Add host").click();
    await button("Remove *.added.test:443").waitFor();
    assert.deepEqual(await allowed(), ["blocked.test", "*.added.test:443"]);
    await checkPage();
  },

  async "a secret is set, and its value is gone from the page"() {
    await section("Secrets");
    await button("Set a secret").click();
    await page.getByLabel("Name").fill("demo/key");
    await page.getByRole("textbox", { name: "Value" }).fill("dummy\nvalue-é");
    await button("Save").click();
    await see("vault://demo/key", "table");
    assert.equal(await page.locator("textarea").inputValue(), "");
    assert.doesNotMatch(await page.content(), /dummy/);
    const compared = await call("POST", `/sandboxes/${sandbox}/exec`, { cmd: `[ "$S" = $'dummy\\nvalue-é' ]`, env: { S: "vault://demo/key" } });
    assert.equal(compared.exit_code, 0);
    await checkPage();
    await confirm("Delete demo/key", "Delete", "Deleted vault://demo/key");
    assert.deepEqual((await asAdmin("GET", `${project}/secrets`)).data, []);
  },

  async "a grant is changed, counted down and taken away"() {
    await section("Grants");
    await button("Change executor.run").click();
    await page.getByRole("dialog").getByLabel("Limit").fill("5");
    await call("POST", `${project}/jobs`, { command: "true", wait: 60 });
    await asAdmin("DELETE", `${project}/grants/secrets.use`);
    await see("not granted"); // so a refresh has passed over the open form
    await button("Save").click();
    await see("5 of 5 left");
    await call("POST", `${project}/jobs`, { command: `seq 200000; echo last; sleep 600 # ${hostile}` });
    await confirm("Take away network.egress", "Take away", "Took away the grant network.egress");
    await see("4 of 5 left");
    assert.deepEqual((await asAdmin("GET", `${project}/grants`)).data.map((g) => g.grant).sort(), ["executor.run", "sandbox.rent"]);
    await checkPage();
  },

  async "a long log shows its end, and the job is stopped"() {
    const id = (await call("GET", `${project}/jobs`)).data[0].job_id;
    await section("Jobs");
    await checkPage();
    await page.getByRole("link", { name: hostile }).click();
    await see(/200000\s+last/, "[role=log]");
    const shown = await output();
    assert.ok(shown.length <= 256 * 1024, `${shown.length} characters are kept`);
    await checkPage();
    await confirm(`Stop ${id}`, "Stop", `Stopped ${id}`);
    await see("killed");
  },

  async "the trail says who stopped a sandbox"() {
    await section("Sandboxes");
    await confirm(`Stop ${sandbox}`, "Stop", `Stopped ${sandbox}`);
    await see("No sandboxes here");
    await follow("terminated");
    await follow(sandbox);
    await follow("Audit trail");
    await see(hostile, "summary");
    await page.locator("summary", { hasText: "sandbox.terminate" }).press("Enter");
    await see((await asAdmin("GET", "/whoami")).token_id, "details[open]");
    await checkPage();
  },

  async "the switcher keeps the section, and an outage is shown and survived"() {
    await section("Secrets");
    await context.setOffline(true);
    await page.getByRole("button", { name: "Project default" }).click();
    await follow(settings.other);
    await see("cannot be reached");
    await context.setOffline(false);
    await page.getByRole("button", { name: `Project ${settings.other}` }).waitFor();
    await heading("Secrets");
    assert.equal(await page.locator("#offline").textContent(), "");
  },

  async "an address cannot lead the page to another route"() {
    await visit("/../../healthz");
    await see("no such page", "#notice");
  },

  async "a project sees only itself, and no admin's control"() {
    await button("Sign out").click();
    await heading("Sign in to Sublet");
    assert.doesNotMatch(await stored(), /ses_/);
    await asAdmin("PUT", `/projects/${settings.other}/secrets/their/key`, { value: "dummy-value" });
    await asAdmin("PUT", `/projects/${settings.other}/network`, { allow_hosts: ["their.test"] });
    await page.goto(settings.otherLink);
    await see("No sandboxes here");
    for (const [name, shown] of [["Network", "their.test"], ["Grants", "Unlimited"], ["Secrets", "vault://their/key"]]) {
      await section(name);
      await see(shown);
      assert.equal(await page.locator("#view main :is(button, form), #switcher, #to-audit").count(), 0);
    }
    await visit(`${project}/sandboxes/${sandbox}`);
    await heading("Not Found");
  },

  async "a pasted token is not kept, and its revocation ends the session"() {
    await button("Sign out").click();
    const field = page.getByLabel("Or paste a token");
    await field.fill("sbl_unknown");
    await field.press("Enter");
    await see("does not know the token");
    await field.fill(settings.otherToken);
    await button("Sign in").click();
    await heading("Overview");
    assert.doesNotMatch((await stored()) + (await field.inputValue()), /sbl_/);
    const { token_id } = await call("GET", "/whoami", undefined, settings.otherToken);
    await asAdmin("DELETE", `/projects/${settings.other}/tokens/${token_id}`);
    await see("was revoked");
    assert.equal(await page.locator("#view *").count(), 0);
  },
};

try {
  for (const [name, step] of Object.entries(steps)) {
    console.log(name);
    await step();
    assert.deepEqual(faults, []);
    assert.deepEqual(await context.cookies(), []);
  }
  console.log("done");
} catch (error) {
  console.log(faults, await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
