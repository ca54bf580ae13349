import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Sandbox, control, e2b, eventually, everyPage, fails, recent, rent, sh, unknownId, visit } from './setup.js'

const NotRunning = e2b.SandboxNotRunningError ?? e2b.SandboxNotFoundError
const secondsLeft = async (sandbox) => ((await sandbox.getInfo()).endAt - Date.now()) / 1000
const ids = (sandboxes) => sandboxes.map((each) => each.sandboxId)

test('create, describe and kill', async (t) => {
  const sandbox = await rent(t, { metadata: { task: 'a b&c=d' }, envs: { GREETING: 'hello' }, timeoutMs: 600_000 })
  assert.match(sandbox.sandboxId, /^[a-z0-9]+$/)
  assert.equal(await sh(sandbox, 'echo $GREETING $E2B_SANDBOX_ID'), `hello ${sandbox.sandboxId}\n`)
  const info = await Sandbox.getInfo(sandbox.sandboxId)
  assert.deepEqual([info.state, info.templateId, info.metadata], ['running', 'base', { task: 'a b&c=d' }])
  assert.equal(Math.round((info.endAt - info.startedAt) / 10_000), 60)
  assert.ok(info.cpuCount >= 1 && info.memoryMB >= 1)
  assert.equal((await Sandbox.getFullInfo(sandbox.sandboxId)).sandboxId, sandbox.sandboxId)

  assert.deepEqual([await sandbox.isRunning(), await sandbox.kill(), await sandbox.isRunning()], [true, true, false])
  assert.equal(await Sandbox.kill(sandbox.sandboxId), false)
  await fails(sandbox.commands.run('true'), NotRunning)
  await fails(sandbox.files.read('file'), e2b.TimeoutError)
  await fails(sandbox.files.list('.'), e2b.TimeoutError)
})

test('a sandbox that has ended is not found, like one that never was', async (t) => {
  const ended = await rent(t)
  await ended.kill()
  for (const id of [ended.sandboxId, unknownId]) {
    for (const call of ['getInfo', 'connect', 'pause', 'betaPause', 'createSnapshot', 'fork']) {
      await fails(Sandbox[call](id), e2b.SandboxNotFoundError)
    }
    await fails(Sandbox.setTimeout(id, 1000), e2b.SandboxNotFoundError)
    await fails(Sandbox.updateNetwork(id, {}), e2b.SandboxNotFoundError)
  }
  await fails(Sandbox.getMetrics(unknownId), e2b.SandboxError, /not found/)
})

test('bad requests name their cause', async () => {
  await fails(Sandbox.create({ apiKey: `e2b_${'0'.repeat(40)}` }), e2b.AuthenticationError)
  await fails(Sandbox.create({ apiUrl: process.env.E2B_SANDBOX_URL }), e2b.SandboxError, /E2B_API_URL/)
  await fails(Sandbox.create({ timeoutMs: 1e12 }), e2b.SandboxError, /400.*timeout/)
  await fails(Sandbox.create('not a name'), e2b.SandboxError, /400.*image/)
  await fails(Sandbox.list({ nextToken: 'x' }).nextItems(), e2b.SandboxError, /nextToken/)
})

test('a repeated create returns the same sandbox', recent, async (t) => {
  const first = await rent(t, { idempotencyKey: 'once' })
  assert.equal((await Sandbox.create({ idempotencyKey: 'once' })).sandboxId, first.sandboxId)
})

test('connect lengthens a lease and never shortens it, and setTimeout does both', async (t) => {
  const sandbox = await rent(t, { timeoutMs: 1000_000 })
  await sandbox.files.write('mark', 'here')
  const again = await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 5000 })
  assert.equal(await again.files.read('mark'), 'here')
  assert.ok((await secondsLeft(sandbox)) > 900)
  await sandbox.connect({ timeoutMs: 2000_000 })
  assert.ok((await secondsLeft(sandbox)) > 1900)

  const waiting = await sandbox.commands.run('sleep 600', { background: true })
  await sandbox.setTimeout(1000)
  await fails(waiting.wait(), e2b.TimeoutError)
  await eventually(async () => !(await sandbox.isRunning()))
})

test('lists filter and come in pages', async (t) => {
  const metadata = { 'list é': '100% &=' }
  const made = [await rent(t, { metadata }), await rent(t, { metadata }), await rent(t, { metadata })].reverse()
  await rent(t)
  await made[1].pause()
  const list = async (options, query) => ids(await everyPage(Sandbox.list({ ...options, query: { metadata, ...query } })))

  const pages = Sandbox.list({ limit: 2, query: { metadata } })
  assert.deepEqual(ids(await pages.nextItems()), ids(made.slice(0, 2)))
  assert.deepEqual(await list({ nextToken: pages.nextToken }), [made[2].sandboxId])
  assert.deepEqual(await list({ limit: 1 }), ids(made))
  assert.deepEqual(await list({}, { state: ['paused'] }), [made[1].sandboxId])
  assert.deepEqual(await list({}, { state: ['running'] }), ids([made[0], made[2]]))
  await t.test('by order, template and time', recent, async () => {
    assert.deepEqual(await list({ order: 'asc', limit: 2 }), ids(made).reverse())
    assert.deepEqual(await list({}, { template: 'base', startedAfter: new Date(0) }), ids(made))
    assert.deepEqual(await list({}, { template: 'other' }), [])
    assert.deepEqual(await list({}, { startedAfter: new Date(Date.now() + 60_000) }), [])
  })
})

test('metrics', async (t) => {
  const sandbox = await rent(t)
  await sh(sandbox, 'head -c 3000000 /dev/urandom > big')
  await eventually(async () => (await sandbox.getMetrics()).some((sample) => sample.diskUsed >= 3e6))
  const [last] = (await sandbox.getMetrics({ start: new Date(Date.now() - 300_000) })).slice(-1)
  assert.ok(last.memUsed > 0 && last.memUsed < last.memTotal && last.diskUsed < last.diskTotal && last.cpuUsedPct >= 0, JSON.stringify(last))
  assert.deepEqual(await sandbox.getMetrics({ end: new Date(1000) }), [])
})

test('a pause keeps processes and their memory', async (t) => {
  const sandbox = await rent(t)
  const { pid } = await sandbox.commands.run('kept=memory; read; echo $kept', { background: true, stdin: true })
  assert.deepEqual([await sandbox.pause(), await sandbox.betaPause(), await sandbox.isRunning()], [true, false, false])
  assert.equal((await sandbox.getInfo()).state, 'paused')
  await fails(sandbox.commands.run('true'), NotRunning)
  await sandbox.connect()
  const process = await sandbox.commands.connect(pid)
  await sandbox.commands.sendStdin(pid, '\n')
  assert.equal((await process.wait()).stdout, 'memory\n')
})

test('a pause of the files alone ends the processes', recent, async (t) => {
  const sandbox = await rent(t)
  await sandbox.files.write('kept', 'file')
  await (await sandbox.commands.run('sleep 600', { background: true })).disconnect()
  await sandbox.pause({ mode: 'filesystem' })
  await sandbox.connect()
  assert.deepEqual([await sandbox.commands.list(), await sandbox.files.read('kept')], [[], 'file'])
})

test('a sandbox can pause at its deadline and resume when it is used', async (t) => {
  const lifecycle = { onTimeout: 'pause', autoResume: true }
  const sandbox = await rent(t, { timeoutMs: 1000, lifecycle })
  await eventually(async () => (await sandbox.getInfo()).state === 'paused')
  assert.equal(await sh(sandbox, 'echo awake'), 'awake\n')
  assert.deepEqual((await sandbox.getInfo()).lifecycle, lifecycle)
})

test('snapshots start sandboxes, by id or by name', async (t) => {
  const sandbox = await rent(t)
  await sandbox.files.write('state', 'first')
  const first = await sandbox.createSnapshot()
  await sandbox.files.write('state', 'second')
  const named = await sandbox.createSnapshot({ name: 'ready' })
  assert.match(named.names[0], /ready/)
  for (const [template, want] of [[first.snapshotId, 'first'], [named.snapshotId, 'second'], ['ready', 'second']]) {
    assert.equal(await (await rent(t, template)).files.read('state'), want)
  }
  assert.deepEqual(await everyPage(sandbox.listSnapshots({ limit: 1 })), [named, first])
  assert.deepEqual(await everyPage(Sandbox.listSnapshots({ sandboxId: unknownId })), [])
  for (const { snapshotId } of [first, named]) {
    assert.deepEqual([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)], [true, false])
    await fails(Sandbox.create(snapshotId), e2b.SandboxError, /404/)
  }
})

test('forks share nothing after they part', async (t) => {
  const sandbox = await rent(t, { envs: { KEPT: 'variable' } })
  await sandbox.files.write('state', 'parent')
  const forks = await sandbox.fork({ count: 2, timeoutMs: 1000_000 })
  t.after(() => Promise.all(forks.map((fork) => fork.kill())))
  await forks[0].files.write('state', 'child')
  assert.deepEqual(await Promise.all([sandbox, ...forks].map((each) => sh(each, 'echo $KEPT $(cat state)'))), [
    'variable parent\n',
    'variable child\n',
    'variable parent\n',
  ])
  assert.ok((await secondsLeft(forks[1])) > 900)
  assert.deepEqual(await everyPage(sandbox.listSnapshots()), [])
})

test('what Sublet lacks is refused with what to use instead', async (t) => {
  await fails(Sandbox.create({ mcp: { duckduckgo: {} } }), e2b.SandboxError, /501.*as a command/)
  const sandbox = await rent(t)
  assert.ok(sandbox.getMcpUrl().includes(sandbox.sandboxId))
  await fails(sandbox.getMcpToken(), e2b.FileNotFoundError)
})

test('a command whose sandbox is killed says so', async (t) => {
  for (let round = 0; round < 5; round++) {
    const sandbox = await rent(t)
    const command = await sandbox.commands.run('sleep 600', { background: true })
    await sandbox.kill()
    await fails(command.wait(), NotRunning, /sandbox was killed or reached its end of life/)
  }
})

test("a snapshot is deleted by its full name, with the slash as it is", async (t) => {
  const { snapshotId } = await (await rent(t)).createSnapshot({ name: 'slashed' })
  assert.equal(snapshotId, `${process.env.PROJECT}/slashed:default`)
  const remove = async () => (await control('DELETE', `/templates/${snapshotId}`)).status
  assert.deepEqual([await remove(), await remove()], [204, 404])
})

test("E2B's CLI is told the project, and what a sandbox has run", async (t) => {
  assert.deepEqual((await control('GET', '/teams')).body.map((team) => team.teamID), [process.env.PROJECT])
  const sandbox = await rent(t)
  await fails(sandbox.commands.run('exit 3'), e2b.CommandExitError)
  await sandbox.kill()
  const logs = async (query = '') => (await control('GET', `/sandboxes/${sandbox.sandboxId}/logs${query}`)).body.logs
  const all = await logs()
  const lines = all.map(({ line }) => JSON.parse(line))
  assert.deepEqual(lines.map((line) => line.message), ['Sandbox created', 'Process started', 'Process ended', 'Sandbox ended'])
  assert.deepEqual([lines[1].command, lines[2].exit_code], ['exit 3', '3'])
  assert.deepEqual([await logs(`?start=${Date.parse(all[3].timestamp) + 1}`), await logs('?limit=1')], [[], [all[0]]])
})

test('a port that is closed, or whose sandbox was killed, answers as on E2B', async (t) => {
  const sandbox = await rent(t)
  const ask = async () => {
    const { status, body } = await visit(sandbox.getHost(8000), { 'e2b-traffic-access-token': sandbox.trafficAccessToken })
    const { code, message, sandboxId, port } = JSON.parse(body)
    return [status, code, message, sandboxId, port]
  }
  assert.deepEqual(await ask(), [502, 502, 'The sandbox is running but port is not open', sandbox.sandboxId, 8000])
  await sandbox.kill()
  assert.deepEqual(await ask(), [502, 502, 'The sandbox was not found', sandbox.sandboxId, 8000])
})

test("the default templates of the code interpreter and of Mastra are the base", async (t) => {
  for (const name of ['code-interpreter-v1', 'mastra-5e041282b68ff13a']) {
    assert.equal(await e2b.Template.exists(name), true)
    assert.equal((await (await rent(t, name)).getInfo()).templateId, 'base')
  }
})
