// Connects both official clients with only the URL, through the consent page in Chromium.
// Its settings come as JSON on stdin.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import * as current from "@modelcontextprotocol/client";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { chromium } from "playwright-core";

const settings = await json(process.stdin);
const older = { Client, StreamableHTTPClientTransport, UnauthorizedError };
const endpoint = new URL(`${settings.url}/mcp?tools=executor`);
const hostile = `"'></h1><img src=x onerror=alert(1)>${"W".repeat(60)}`;

const site = createServer((_, reply) => reply.setHeader("Content-Type", "text/html").end("<h1>The client</h1>"));
await once(site.listen(0, "127.0.0.1"), "listening");
const siteURL = `http://127.0.0.1:${site.address().port}`;

const browser = await chromium.launch({
  executablePath: settings.chromium,
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
});
const context = await browser.newContext({ viewport: { width: 340, height: 760 } });
context.setDefaultTimeout(60_000);
const faults = [];
context.on("weberror", (fault) => faults.push(fault.error().stack));
context.on("dialog", (dialog) => faults.push(`alert ${dialog.message()}`));
context.on("console", (message) => {
  if (message.type() === "error" && !/status of 4\d\d/.test(message.text())) faults.push(message.text());
});

function newProvider(name) {
  const kept = {};
  const keep = (what) => (value) => void (kept[what] = value);
  return {
    kept,
    redirectUrl: `${siteURL}/callback`,
    clientMetadata: { client_name: name, redirect_uris: [`${siteURL}/callback`], token_endpoint_auth_method: "none" },
    state: () => "the-state",
    clientInformation: () => kept.client,
    saveClientInformation: keep("client"),
    tokens: () => kept.tokens,
    saveTokens: keep("tokens"),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: keep("verifier"),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: keep("discovery"),
    redirectToAuthorization: keep("page"),
  };
}

const newTransport = (lib, authProvider) => new lib.StreamableHTTPClientTransport(endpoint, { authProvider });
const newClient = (lib) => new lib.Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });

// begin has a client find out that it needs consent, and opens the page in a popup, as hosted clients do.
async function begin(lib, name) {
  const provider = newProvider(name);
  const transport = newTransport(lib, provider);
  await assert.rejects(newClient(lib).connect(transport), lib.UnauthorizedError);
  const opener = await context.newPage();
  await opener.goto(siteURL);
  const popup = opener.waitForEvent("popup");
  await opener.evaluate((url) => void open(url), provider.kept.page.href);
  return { provider, transport, page: await popup };
}

async function signIn(page, proof) {
  await page.getByLabel("Paste that link, or a token").fill(proof);
  await page.keyboard.press("Enter");
}

async function checkQuestion(page, name) {
  await page.getByRole("heading", { name: `Connect “${name}”?` }).waitFor();
  assert.equal(await page.locator(".host").textContent(), new URL(siteURL).host);
  await page.getByText("on this computer").waitFor();
  assert.equal(await page.locator("img[onerror]").count(), 0);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "the page is too wide");
  assert.equal(await page.evaluate(() => sessionStorage.length + localStorage.length + document.cookie.length), 0);
}

async function answerOn(page) {
  await page.waitForURL(`${siteURL}/callback?*`);
  assert.ok(await page.evaluate(() => opener !== null), "the popup has lost its opener");
  const answer = new URL(page.url()).searchParams;
  assert.deepEqual([answer.get("state"), answer.get("iss")], ["the-state", settings.url]);
  return answer;
}

// use runs a command, and then another with an access token that no longer works.
async function use(lib, provider) {
  const client = newClient(lib);
  await client.connect(newTransport(lib, provider));
  assert.ok((await client.listTools()).tools.every((tool) => tool.name.startsWith("executor_")));
  const run = async () => {
    const job = { project_id: settings.project, command: "echo $((6*7))", wait: 30 };
    assert.equal((await client.callTool({ name: "executor_run", arguments: job })).structuredContent.output, "42\n");
  };
  await run();
  const before = provider.kept.tokens.refresh_token;
  provider.kept.tokens.access_token = "sbo_expired";
  await run();
  assert.notEqual(provider.kept.tokens.refresh_token, before);
  await client.close();
}

const steps = {
  async "the admin signs in by a link, and picks the project with the keyboard"() {
    const { provider, transport, page } = await begin(current, "Hosted agent");
    await signIn(page, "sbl_wrong");
    await page.getByRole("alert").getByText("does not know the token").waitFor();
    await signIn(page, settings.adminLink);
    await checkQuestion(page, "Hosted agent");
    assert.equal(await page.getByLabel("Project").inputValue(), "");
    for (const key of ["Tab", "p", "Tab", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
    await transport.finishAuth(await answerOn(page));
    await use(current, provider);
  },

  async "a project's token offers only its project, and a name stays text"() {
    const { provider, transport, page } = await begin(older, hostile);
    await signIn(page, settings.token);
    await checkQuestion(page, hostile);
    assert.deepEqual(await page.getByLabel("Project").locator("option").allTextContents(), [settings.project]);
    await page.getByRole("button", { name: "Connect" }).click();
    await transport.finishAuth((await answerOn(page)).get("code"));
    await use(older, provider);
  },

  async "a reload signs out, and a denial reaches the client"() {
    const { page } = await begin(current, "Unwanted");
    await signIn(page, settings.token);
    await checkQuestion(page, "Unwanted");
    const policy = (await page.reload()).headers()["content-security-policy"];
    assert.match(policy, /frame-ancestors 'none'/);
    let hold;
    const script = new Promise((resolve) => (hold = resolve));
    await page.route("**/consent.js", hold);
    await page.reload({ waitUntil: "commit" });
    await page.locator("input[name=proof]").waitFor({ state: "attached" });
    assert.equal(await page.locator("input[name=proof]").isVisible(), false, "the form shows before it works");
    await (await script).continue();
    await signIn(page, settings.token);
    await page.getByRole("button", { name: "Deny" }).click();
    const answer = await answerOn(page);
    assert.deepEqual([answer.get("error"), answer.get("code")], ["access_denied", null]);
  },
};

try {
  for (const [name, step] of Object.entries(steps)) {
    console.log(name);
    await step();
  }
  assert.deepEqual(faults, []);
  console.log("done");
} finally {
  await browser.close();
  site.close();
}
