import assert from 'node:assert/strict'
import test from 'node:test'
import { Sandbox, eventually, rent, sh } from '../setup.js'

/** Starts a process that keeps a sum in its memory, and returns a function that adds to it in any copy. */
async function startAdder(sandbox) {
  const script = 'sum=0; while read -r n; do echo $((sum += n)) >sum; done'
  const adder = await sandbox.commands.run(script, { background: true, stdin: true, timeoutMs: 0 })
  await adder.disconnect()
  return async (where, n, want) => {
    await where.commands.sendStdin(adder.pid, `${n}\n`)
    await eventually(async () => (await sh(where, 'cat sum || true')) === `${want}\n`)
  }
}

test('a pause, a snapshot and a fork keep the processes, under their pids', async (t) => {
  const sandbox = await rent(t, { metadata: { 'sublet.isolation': 'gvisor' } })
  const add = await startAdder(sandbox)
  await add(sandbox, 5, 5)

  const { snapshotId } = await sandbox.createSnapshot()
  const [fork] = await sandbox.fork()
  t.after(() => fork.kill())
  await sandbox.pause()
  assert.equal((await sandbox.getInfo()).state, 'paused')

  await add(fork, 1, 6)
  await add(await rent(t, snapshotId), 2, 7)
  await add(await Sandbox.connect(sandbox.sandboxId), 3, 8)
})
