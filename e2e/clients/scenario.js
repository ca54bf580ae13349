// What an agent does in a session, through an official MCP client. ../clients_test.go
// runs it, with the settings for connect as JSON on the first line of stdin.
//
// Every tool that the server lists must be called with success, so that its result
// is checked against its output schema. For a new tool, add a call or a step below.

import assert from "node:assert/strict";
import { createInterface } from "node:readline";

import { connect } from "./connect.js";

const project = { project_id: "default" };
const patience = { wait_ms: 50_000 }; // under the clients' own timeout

const steps = {
  async "a lease is taken, extended and ended"() {
    const box = await rent({ metadata: { step: "lease" } });
    const before = await call("rent_get_sandbox", box);
    assert.equal(before.state, "running");
    const { data } = await call("rent_list_sandboxes", { metadata: { step: "lease" } });
    assert.deepEqual(data.map((sandbox) => sandbox.sandbox_id), [box.sandbox_id]);
    const after = await call("rent_extend_sandbox", { ...box, timeout_s: 3600 });
    assert.ok(new Date(after.timeout_at) > new Date(before.timeout_at));
    has(await call("rent_terminate_sandbox", box), { state: "terminated" });
    await refused("sandbox_ended", "rent_exec", { ...box, cmd: "true" });
  },

  async "a sandbox is paused, copied and resumed"(box) {
    await call("rent_exec", { ...box, cmd: "echo saved >note" });
    const { features } = await call("rent_get_sandbox", box);
    if (features.pause) has(await call("rent_pause_sandbox", box), { state: "paused" });
    else await refused("unsupported", "rent_pause_sandbox", box);
    const { snapshot_id } = await call("rent_snapshot_sandbox", box);
    has(await call("rent_resume_sandbox", box), { state: "running" });
    const { sandbox_id } = await call("rent_create_sandbox", { snapshot_id });
    has(await call("rent_exec", { sandbox_id, cmd: "cat note" }), { stdout: "saved\n" });
    await call("rent_exec", { sandbox_id, cmd: "echo later >note" });
    const [fork] = (await call("rent_fork_sandbox", { sandbox_id })).sandboxes;
    has(await call("rent_rollback_sandbox", { sandbox_id, snapshot_id }), { sandbox_id });
    has(await call("rent_exec", { sandbox_id, cmd: "cat note" }), { stdout: "saved\n" });
    has(await call("rent_exec", { sandbox_id: fork.sandbox_id, cmd: "cat note" }), { stdout: "later\n" });
  },

  async "a command that fails is a result"(box) {
    const result = await call("rent_exec", { ...box, cmd: "cat; echo oops >&2; exit 3", stdin: "héllo ✓" });
    has(result, { stdout: "héllo ✓", stderr: "oops\n", exit_code: 3, reason: "exited" });
  },

  async "a background process is read, listed and killed"(box) {
    const proc = await start(box, { cmd: "echo ready; sleep 600" });
    const output = await call("rent_get_process_output", { ...proc, ...patience, wait_for: "ready\n" });
    has(output, { matched: true, running: true, exit_code: null });
    assert.equal(textOf(output), "ready\n");
    const { data } = await call("rent_list_processes", box);
    has(data[0], { process_id: proc.process_id, running: true });
    has(await call("rent_kill_process", proc), { running: false, reason: "killed", exit_code: null });
  },

  async "a process answers on stdin"(box) {
    const proc = await start(box, { cmd: 'read name; echo "hello, $name"; cat', stdin: true });
    const answer = await call("rent_write_stdin", { ...proc, ...patience, data: "you\n", wait_for: "you\n" });
    assert.equal(answer.written_bytes, 4);
    assert.equal(textOf(answer), "hello, you\n");
    const end = await call("rent_write_stdin", { ...proc, ...patience, close: true });
    const exit = { ...proc, ...patience, cursor: end.cursor, wait_for_exit: true };
    has(await call("rent_get_process_output", exit), { running: false, exit_code: 0 });
  },

  async "a file is written, edited and read"(box) {
    const file = { ...box, path: "notes/today.txt" };
    has(await call("rent_write_file", { ...file, content: "one two\n" }), { path: "/work/notes/today.txt", size: 8 });
    has(await call("rent_edit_file", { ...file, old: "two", new: "three" }), { replaced: 1 });
    has(await call("rent_read_file", file), { content: "one three\n", encoding: "utf-8", more: false });
  },

  async "a picture is an image block"(box) {
    const data = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";
    const file = { ...box, path: "pixel.png" };
    await call("rent_write_file", { ...file, content: data, encoding: "base64" });
    const { content } = await client.callTool({ name: "rent_read_file", arguments: file });
    has(content[1], { type: "image", mimeType: "image/png", data });
  },

  async "a slow call has progress, and cancelling it kills its command"(box) {
    const stop = new AbortController();
    let process_id;
    const onprogress = async () => {
      process_id ??= (await call("rent_list_processes", { ...box, running: true })).data[0]?.process_id;
      if (process_id) stop.abort();
    };
    const slow = { name: "rent_exec", arguments: { ...box, cmd: "sleep 600", timeout_s: 600 } };
    await assert.rejects(callWith(slow, { onprogress, signal: stop.signal }));
    const end = await call("rent_get_process_output", { ...box, process_id, wait_for_exit: true });
    has(end, { reason: "killed" });
  },

  async "a refusal is text that starts with its code"(box) {
    await refused("not_found", "rent_read_file", { ...box, path: "missing" });
    assert.match(await refused("invalid_argument", "rent_exec", { ...box, cmd: "true", timeout_z: 1 }), /timeout_s/);
  },

  async "a job's /work is there for the next job"() {
    const first = await call("executor_run", { ...project, command: "echo kept > note; echo lost > /tmp/note", wait: 50 });
    has(first, { status: "done", exit_code: 0 });
    const { job_id } = await call("executor_run", { ...project, command: "cat note; test ! -e /tmp/note" });
    has(await call("executor_job", { ...project, job_id, wait: 50 }), { status: "done", exit_code: 0, output: "kept\n" });
  },

  async "a recipe from the overview runs as it stands"() {
    const { grants, recipes } = await call("executor_sandbox", project);
    assert.equal(grants.length, 4);
    has(await call("executor_run", recipes[0].arguments), { status: "done", exit_code: 0 });
  },

  async "a network is turned on, and a port gets a link"(box) {
    has(await call("rent_set_network", { ...box, network: true, allow_hosts: [] }), { network: true, allow_hosts: [] });
    has(await call("rent_exec", { ...box, cmd: "getent hosts a.test" }), { blocked_hosts: ["a.test"] });
    has(await call("rent_get_port_url", { ...box, port: 8000 }), { port: 8000 });
  },

  async "a job on an SSH host that does not answer is a result"() {
    has(await call("executor_ssh_run", { ...project, host_ref: "web", command: "true", wait: 50 }), { status: "failed", reason: "setup_failed" });
  },

  async "SSH access comes with a new key"() {
    assert.match((await call("executor_ssh_access", project)).private_key, /PRIVATE KEY/);
  },

  async "a draft's changes are shown"() {
    const box = await rent({ workspace: "draft" });
    await call("rent_exec", { ...box, cmd: "echo new >file" });
    assert.match((await call("rent_diff", box)).diff, /^\+new$/m);
    await call("rent_terminate_sandbox", box);
  },

  async "a cell sees what the last one left"(box) {
    await call("rent_run_code", { ...box, code: "x = [1]" });
    const ran = await call("rent_run_code", { ...box, code: "display(x); 1 / 0" });
    assert.deepEqual([ran.results, ran.error.name], [[{ is_main_result: false, text: "[1]", json: [1] }], "ZeroDivisionError"]);
  },

  async "a job is cancelled"() {
    const { job_id } = await call("executor_run", { ...project, command: "sleep 600" });
    has(await call("executor_cancel", { ...project, job_id }), { status: "failed", reason: "killed", exit_code: null });
  },

  async "the server restarts, and the next call works"(box) {
    const proc = await start(box, { cmd: "cat", stdin: true });
    for (const how of ["restart", "crash"]) {
      await ask(how);
      const echo = await call("rent_write_stdin", { ...proc, ...patience, data: `${how}\n`, wait_for: "\n" });
      assert.equal(textOf(echo), `${how}\n`);
    }
  },
};

// call returns the result of a call that must succeed.
async function call(name, args) {
  const validations = seen.validations;
  const result = await client.callTool({ name, arguments: args });
  assert.ok(!result.isError, `${name} answered ${result.content[0]?.text}`);
  assert.ok(seen.validations > validations, `the client did not validate the result of ${name}`);
  assert.equal(result.content.length, 1);
  has(result.structuredContent, JSON.parse(result.content[0].text.split("\n")[0]));
  called.add(name);
  return result.structuredContent;
}

// refused returns the text of a call that must be refused with the code.
async function refused(code, name, args) {
  const result = await client.callTool({ name, arguments: args });
  has(result, { isError: true, structuredContent: undefined });
  assert.equal(result.content.length, 1);
  assert.match(result.content[0].text, new RegExp(`^${code}\\b`));
  return result.content[0].text;
}

async function rent(args) {
  const { sandbox_id } = await call("rent_create_sandbox", args);
  return { sandbox_id };
}

async function start(box, args) {
  const { process_id } = await call("rent_start_process", { ...box, ...args });
  return { ...box, process_id };
}

// has compares only the fields that are wanted.
function has(got, want) {
  assert.deepEqual(got && Object.fromEntries(Object.keys(want).map((name) => [name, got[name]])), want);
}

function textOf(output) {
  return output.chunks.map((chunk) => chunk.data).join("");
}

// ask has the Go test do something to the server, and waits until it is done.
async function ask(request) {
  console.log(request);
  assert.equal((await lines.next()).value, "ok");
}

const input = createInterface({ input: process.stdin });
const lines = input[Symbol.asyncIterator]();
const { client, seen, callWith } = await connect(JSON.parse((await lines.next()).value));
const called = new Set();
try {
  console.log(`protocol ${seen.protocol}`);
  assert.equal(client.getServerVersion().name, "sublet");
  const { tools } = await client.listTools();
  const box = await rent({});
  for (const [name, step] of Object.entries(steps)) {
    console.error(`step: ${name}`);
    await step(box);
  }
  const listed = new Set(tools.map((tool) => tool.name));
  assert.deepEqual([...listed].filter((name) => !called.has(name)).map((name) => `${name} needs a call in scenario.js`), []);
  assert.deepEqual([...called].filter((name) => !listed.has(name)), []);
  // Progress can cross a cancellation on its way.
  assert.deepEqual(seen.errors.filter((error) => !error.includes("progress notification for an unknown token")), []);
} finally {
  await client.close();
  input.close();
}
