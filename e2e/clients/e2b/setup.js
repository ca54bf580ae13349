// What the tests of E2B's SDK share. e2b_test.go runs each file in a project of its own.
import assert from 'node:assert/strict'
import http from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'

/** The SDK, unmodified. E2B_PACKAGE can name the entry file of another version. */
export const e2b = await import(process.env.E2B_PACKAGE ?? 'e2b')
export const { Sandbox } = e2b

/** Options for a test of what older versions lack. */
export const recent = { skip: !e2b.SandboxNotRunningError && 'this version of the SDK lacks it' }

/** Returns a token in the only form that older versions take. */
export const asTheirs = (token) => token.replace(/^sbl_/, 'e2b_')
if (recent.skip) process.env.E2B_API_KEY = asTheirs(process.env.E2B_API_KEY)

export const unknownId = '0'.repeat(26)

/** Creates a sandbox that ends with the test. */
export async function rent(t, ...args) {
  const sandbox = await Sandbox.create(...args)
  t.after(() => sandbox.kill())
  return sandbox
}

export const sh = async (sandbox, command, options) => (await sandbox.commands.run(command, options)).stdout

export async function eventually(holds) {
  for (const deadline = Date.now() + 60_000; !(await holds()); await sleep(20)) {
    assert.ok(Date.now() < deadline, `gave up waiting until ${holds}`)
  }
}

/** Checks that a call fails with one of the SDK's classes, and a message that matches. */
export const fails = (call, kind, message = /./) =>
  assert.rejects(call, (error) => {
    assert.ok(error instanceof kind, `got ${error.name}: ${error.message}; want ${kind.name}`)
    assert.match(error.message, message)
    return true
  })

export async function everyPage(paginator) {
  const all = []
  while (paginator.hasNext) all.push(...(await paginator.nextItems()))
  return all
}

/** Calls a route of the project as its operator. */
export async function administer(method, path, body) {
  const response = await fetch(`${process.env.E2B_SANDBOX_URL}/v1/projects/${process.env.PROJECT}${path}`, {
    method,
    body: JSON.stringify(body),
    headers: { Authorization: `Bearer ${process.env.ADMIN_TOKEN}`, 'Content-Type': 'application/json' },
  })
  const text = await response.text()
  assert.ok(response.ok, text)
  return JSON.parse(text)
}

/** Calls a route of E2B's that its SDK has no method for. */
export async function control(method, path, body) {
  const response = await fetch(process.env.E2B_API_URL + path, {
    method,
    body: JSON.stringify(body),
    headers: { 'X-API-Key': process.env.E2B_API_KEY },
  })
  return { status: response.status, body: JSON.parse((await response.text()) || 'null') }
}

/** Asks the server for a host of getHost's, without relying on the machine to resolve it. */
export const visit = (host, headers) =>
  new Promise((resolve, reject) => {
    http
      .get(process.env.E2B_SANDBOX_URL, { headers: { Host: host, ...headers } }, async (response) =>
        resolve({ status: response.statusCode, body: Buffer.concat(await response.toArray()).toString() }),
      )
      .on('error', reject)
  })
