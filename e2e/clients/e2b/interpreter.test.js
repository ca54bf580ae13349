import assert from 'node:assert/strict'
import { test } from 'node:test'
import { NotFoundError, Sandbox, SandboxError, TimeoutError } from '@e2b/code-interpreter'
import { eventually, fails } from './setup.js'

async function rent(t, options) {
  const sandbox = await Sandbox.create(options)
  t.after(() => sandbox.kill())
  return sandbox
}

const text = async (sandbox, code, options) => (await sandbox.runCode(code, options)).text

/** Calls the interpreter's routes as the SDK would, with other keys. */
const call = (sandbox, path, keys, body) =>
  fetch(process.env.E2B_SANDBOX_URL + path, {
    method: 'POST',
    body: JSON.stringify(body),
    headers: { 'E2b-Sandbox-Id': sandbox.sandboxId, 'E2b-Sandbox-Port': '49999', ...keys },
  })

test('cells keep their variables in each language', async (t) => {
  const sandbox = await rent(t, { envs: { A: 'own' } })
  await sandbox.runCode('x = 1')
  const heard = []
  const ran = await sandbox.runCode('import os, sys; print("é😀"); print("err", file=sys.stderr); display([x]); os.getcwd()', {
    onStdout: ({ line, timestamp }) => heard.push(line, Number.isNaN(Date.parse(timestamp))),
    onResult: (result) => heard.push(result.isMainResult),
  })
  assert.equal(ran.logs.stdout.join('') + ran.logs.stderr.join(''), 'é😀\nerr\n')
  assert.deepEqual([ran.text, ran.executionCount, ran.error, ran.results[0].json], ['/home/user', 2, undefined, [1]])
  assert.deepEqual([heard[1], ...heard.slice(-2)], [false, false, true])
  assert.equal(await text(sandbox, 'os.environ["A"]', { envs: { A: 'given' } }), 'given')
  assert.equal(await text(sandbox, 'os.environ["A"]'), 'own')
  assert.equal(await text(sandbox, 'await Promise.resolve(1 + 1)', { language: 'js' }), '2')
  assert.equal(await text(sandbox, 'const n: number = 3; n', { language: 'TypeScript' }), '3')
  assert.deepEqual((await sandbox.runCode('echo $A', { language: 'bash' })).logs.stdout, ['own\n'])
  const { error } = await sandbox.runCode('1 / 0')
  assert.deepEqual([error.name, error.value], ['ZeroDivisionError', 'division by zero'])
  await fails(sandbox.runCode('1', { language: 'cobol' }), SandboxError, /500.*python/)
  assert.deepEqual(await sandbox.commands.list(), [])
})

test('tables and plots have their formats', async (t) => {
  const sandbox = await rent(t, { envs: { PATH: '/usr/bin:/bin' } })
  const code = 'import pandas as pd; df = pd.DataFrame({"n": [1, 2]}, index=["a", "b"]); df.plot.bar(title="T"); df'
  const [table, plot] = (await sandbox.runCode(code, { timeoutMs: 240_000 })).results
  assert.deepEqual([table.formats(), table.data], [['html', 'data'], { n: [1, 2] }])
  assert.match(plot.png, /^iVBOR/)
  assert.deepEqual([plot.chart.type, plot.chart.title, plot.chart.elements[1]], ['bar', 'T', { label: 'b', group: 'n', value: 2 }])
})

test('contexts are made, listed, restarted and removed', async (t) => {
  const sandbox = await rent(t)
  const listed = async () => (await sandbox.listCodeContexts()).map(({ language, cwd }) => `${language} ${cwd}`).sort()
  assert.deepEqual(await listed(), ['javascript /home/user', 'python /home/user'])
  await sandbox.restartCodeContext((await sandbox.listCodeContexts())[0])
  const context = await sandbox.createCodeContext({ cwd: '/tmp' })
  assert.deepEqual(await listed(), ['javascript /home/user', 'python /home/user', 'python /tmp'])
  assert.equal(await text(sandbox, 'import os; x = os.getcwd(); x', { context }), '/tmp')
  assert.equal((await sandbox.runCode('x')).error.name, 'NameError')
  await sandbox.restartCodeContext(context)
  const restarted = await sandbox.runCode('x', { context })
  assert.deepEqual([restarted.error.name, restarted.executionCount, restarted.logs.stderr], ['NameError', 1, []])
  await sandbox.removeCodeContext(context)
  await fails(sandbox.runCode('1', { context }), NotFoundError)
  await fails(sandbox.restartCodeContext(context), NotFoundError)
  await fails(sandbox.removeCodeContext(context), NotFoundError)
})

test('a timeout, a pause and a new connection keep the state', async (t) => {
  const sandbox = await rent(t)
  await sandbox.runCode('import time; x = 1')
  await fails(sandbox.runCode('time.sleep(600)', { timeoutMs: 300 }), TimeoutError)
  assert.equal(await text(sandbox, 'x'), '1')
  await sandbox.pause()
  await fails(sandbox.runCode('x'), TimeoutError)
  assert.equal(await text(await Sandbox.connect(sandbox.sandboxId), 'x'), '1')
  assert.equal((await sandbox.runCode('import os; os._exit(1)')).error.name, 'ContextRestarting')

  let begun = false
  const running = sandbox.runCode('!echo up; sleep 600', { onStdout: () => (begun = true) })
  const ended = fails(running, TimeoutError)
  await eventually(() => begun)
  await sandbox.kill()
  await ended
})

test('only the access token runs code, and a key is good for one sandbox', async (t) => {
  const [sandbox, other] = [await rent(t), await rent(t)]
  const traffic = (of) => ({ 'E2B-Traffic-Access-Token': of.trafficAccessToken })
  const access = { 'X-Access-Token': sandbox.envdAccessToken }
  assert.equal((await call(sandbox, '/execute', traffic(sandbox), { code: '1' })).status, 401)
  assert.equal((await call(sandbox, '/contexts', traffic(other), {})).status, 401)
  assert.equal((await call(sandbox, '/contexts', {}, {})).status, 401)
  assert.equal((await call(sandbox, '/execute', access, { code: '1', context_id: 'python', language: 'js' })).status, 400)
  const lines = (await (await call(sandbox, '/execute', access, { code: '"é"' })).text()).split('\n')
  assert.deepEqual(lines, [
    '{"type":"number_of_executions","execution_count":1}',
    '{"type":"result","is_main_result":true,"text":"\\u00e9"}',
    '{"type":"end_of_execution"}',
    '',
  ])
})
