import assert from 'node:assert/strict'
import { after, test } from 'node:test'
import { Sandbox, eventually, sh } from './setup.js'

const sandbox = await Sandbox.create()
after(() => sandbox.kill())
const { files } = sandbox

test('a name that is not UTF-8 can be used as it is listed', async () => {
  await files.makeDir('odd')
  const seen = []
  const watch = await files.watchDir('odd', (event) => seen.push(event.name))
  await sh(sandbox, String.raw`echo text >$'odd/caf\xe9'`)
  const [{ name, path }] = await files.list('odd')
  assert.equal(name, 'caf\uFFFDE9')
  await eventually(() => seen.includes(name))
  await watch.stop()

  assert.equal(await files.read(path), 'text\n')
  await files.write(path, 'new')
  assert.equal((await files.getInfo(path)).size, 3)
  await files.rename(path, path + '.old')
  assert.equal(await sh(sandbox, String.raw`cat $'odd/caf\xe9.old'`), 'new')
  await files.remove(path + '.old')
  assert.deepEqual(await files.list('odd'), [])
})
