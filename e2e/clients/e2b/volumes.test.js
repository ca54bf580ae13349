import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Sandbox, administer, asTheirs, e2b, fails, rent, sh } from './setup.js'

const { Volume, VolumeError, VolumePathNotFoundError } = e2b
const oneId = process.env.IDS === 'single'

let count = 0
const create = (options) => Volume.create(`volume-${++count}`, options)
const accessOf = ({ uid, gid, mode }) => [uid, gid, mode]

test('volumes are made, found, listed and destroyed', async (t) => {
  const volume = await create()
  assert.match(volume.domain, /^localhost:\d+$/)
  await fails(Volume.create(volume.name), VolumeError, /409.*taken/)
  await fails(Volume.create('../up'), VolumeError, /400.*name/)
  await volume.writeFile('/file', 'kept')
  assert.equal(await (await Volume.connect(volume.volumeId)).readFile('/file'), 'kept')
  assert.deepEqual(await Volume.list(), [{ volumeId: volume.volumeId, name: volume.name }])

  const sandbox = await rent(t, { volumeMounts: { '/mnt/data': volume } })
  await fails(Volume.destroy(volume.volumeId), VolumeError, /409.*using/)
  await sandbox.kill()
  assert.deepEqual([await Volume.destroy(volume.volumeId), await Volume.destroy(volume.volumeId)], [true, false])
  await fails(Volume.getInfo(volume.volumeId), e2b.VolumeNotFoundError)
})

test('files and folders need no sandbox', async () => {
  const volume = await create()
  const written = await volume.writeFile('/a/file.txt', 'one')
  assert.deepEqual([written.name, written.path, written.type, written.size], ['file.txt', '/a/file.txt', 'file', 3])
  assert.deepEqual(accessOf(written), [1000, 1000, 0o644])
  for (const time of [written.atime, written.mtime, written.ctime]) assert.ok(time.getFullYear() > 2000, time)
  await fails(volume.writeFile('/a/file.txt', 'two'), VolumeError, /409/)
  assert.equal(await volume.readFile('a/file.txt'), 'one')
  await volume.writeFile('/a/file.txt', '', { force: true })
  assert.equal(await volume.readFile('/a/file.txt'), '')

  const bytes = Uint8Array.from({ length: 3 << 20 }, (_, i) => i % 251)
  await volume.writeFile('/work/big', new Blob([bytes]).stream())
  assert.ok(Buffer.from(await volume.readFile('/work/big', { format: 'bytes' })).equals(bytes))

  await fails(volume.makeDir('/b/c'), VolumePathNotFoundError)
  assert.equal((await volume.makeDir('/b/c', { force: true })).type, 'directory')
  await volume.makeDir('/b/c', { force: true })
  for (const taken of ['/b/c', '/work/big', '/']) await fails(volume.makeDir(taken), VolumeError, /409/)
  const paths = async (...args) => (await volume.list(...args)).map((entry) => entry.path)
  assert.deepEqual(await paths('/'), ['/a', '/b', '/work'])
  assert.deepEqual(await paths('/', { depth: 2 }), ['/a', '/a/file.txt', '/b', '/b/c', '/work', '/work/big'])
  assert.deepEqual([await paths('/b/c'), (await volume.getInfo('/')).path], [[], '/'])

  await volume.remove('/b')
  assert.deepEqual([await volume.exists('/a'), await volume.exists('/b')], [true, false])
  for (const call of ['list', 'readFile', 'getInfo', 'remove']) await fails(volume[call]('/b'), VolumePathNotFoundError)
  await fails(volume.updateMetadata('/b', { mode: 0o600 }), VolumePathNotFoundError)
  await fails(volume.remove('/'), VolumeError, /400.*top/)
  await fails(volume.readFile('/a'), VolumeError, /400.*folder/)
})

test('owners and modes are set', async () => {
  const volume = await create()
  assert.deepEqual(accessOf(await volume.writeFile('/file', 'x', { uid: 1000, gid: 1000, mode: 0o600 })), [1000, 1000, 0o600])
  assert.deepEqual(accessOf(await volume.makeDir('/folder', { mode: 0o700 })), [1000, 1000, 0o700])
  await fails(volume.writeFile('/no', 'x', { mode: 0o10000 }), VolumeError, /400.*mode/)
  await fails(volume.writeFile('/no', 'x', { uid: oneId ? 0 : 65536 }), VolumeError, /uid/)
  assert.equal(await volume.exists('/no'), false)
  if (oneId) return
  assert.deepEqual(accessOf(await volume.updateMetadata('/folder', { uid: 0 })), [0, 1000, 0o700])
  assert.deepEqual(accessOf(await volume.writeFile('/folder/file', 'x', { uid: 1001, gid: 1002, mode: 0 })), [1001, 1002, 0])
  assert.equal(await volume.readFile('/folder/file'), 'x')
})

test('sandboxes share volumes, at any paths', async (t) => {
  const [first, second] = [await create(), await create()]
  await first.writeFile('/in', 'from outside')
  const sandbox = await rent(t, { volumeMounts: { '/mnt/first': first, '/home/user/second/': second.name } })
  await sh(sandbox, 'cp /mnt/first/in second/out; echo ", changed" >> /mnt/first/in')
  assert.deepEqual([await first.readFile('/in'), await second.readFile('/out')], ['from outside, changed\n', 'from outside'])
  assert.deepEqual((await sandbox.getInfo()).volumeMounts, [
    { name: first.name, path: '/mnt/first' },
    { name: second.name, path: '/home/user/second' },
  ])
  await fails(Sandbox.create({ volumeMounts: { '/mnt': 'absent' } }), e2b.SandboxError, /400.*absent/)
  await fails(Sandbox.create({ volumeMounts: { '/proc/x': first } }), e2b.SandboxError, /400.*proc/)
})

test('no link leads out of a volume', async (t) => {
  const volume = await create()
  const sandbox = await rent(t, { volumeMounts: { '/data': volume } })
  await sh(sandbox, 'cd /data; echo in > file; ln -s file inner; ln -s /etc absolute; ln -s ../tmp up; mkfifo pipe')
  assert.equal(await volume.readFile('/inner'), 'in\n')
  const { type, target } = await volume.getInfo('/absolute')
  assert.deepEqual([type, target], ['symlink', '/etc'])
  // gVisor keeps a FIFO in its memory, and not among the files.
  const hasPipe = process.env.ISOLATION !== 'gvisor'
  if (hasPipe) assert.equal((await volume.getInfo('/pipe')).type, 'unknown')
  for (const call of [
    () => volume.readFile('/absolute/passwd'),
    () => volume.list('/absolute'),
    () => volume.getInfo('/absolute/passwd'),
    () => volume.writeFile('/up/lost', 'x'),
    () => volume.makeDir('/up/lost'),
    () => volume.updateMetadata('/up', { mode: 0o700 }),
  ]) {
    await fails(call(), VolumeError, /400.*link/)
  }
  await fails(volume.readFile('/../etc/passwd'), VolumeError, /400.*outside/)
  if (hasPipe) await fails(volume.readFile('/pipe'), VolumeError, /400.*pipe/)
  await volume.remove('/absolute')
  assert.equal(await sh(sandbox, 'ls /data'), 'file\ninner\npipe\nup\n')
})

test('secrets stay masked, and calls are audited', async (t) => {
  const value = 'a-dummy-value-for-a-volume'
  await administer('PUT', '/secrets/volume/key', { value })
  const volume = await create()
  const sandbox = await rent(t, { volumeMounts: { '/data': volume }, envs: { KEY: 'vault://volume/key' } })
  await sh(sandbox, 'echo $KEY > /data/$KEY; echo $KEY > /data/copy')
  await sandbox.kill()
  const shown = await volume.readFile('/copy')
  for (const text of [shown, JSON.stringify(await volume.list('/'))]) {
    assert.ok(text.includes('volume/key') && !text.includes(value), text)
  }
  await fails(volume.writeFile('/copy', shown, { force: true }), VolumeError, /only stands for/)
  const { data } = await administer('GET', '/audit')
  const read = data.find((event) => event.operation === 'download_workspace_file')
  assert.deepEqual([read.arguments.name, read.arguments.path], [volume.name, '/copy'])
})

test("a volume's token opens that volume alone, while it and its own token last", async () => {
  const { token, token_id } = await administer('POST', '/tokens', { name: 'brief' })
  const [volume, other] = [await create({ apiKey: asTheirs(token) }), await create()]
  for (const wrong of ['none', other.token, token]) await fails(volume.list('/', { token: wrong }), e2b.AuthenticationError)
  await fails(Volume.list({ apiKey: volume.token }), e2b.AuthenticationError)
  assert.deepEqual(await volume.list('/'), [])
  await administer('DELETE', `/tokens/${token_id}`)
  await fails(volume.list('/'), e2b.AuthenticationError)

  await Volume.destroy(other.volumeId)
  await Volume.create(other.name)
  await fails(other.writeFile('/file', 'x'), e2b.AuthenticationError)
})

test("another project's volumes, and workspaces of logins, are out of reach", async () => {
  const volume = await create()
  const stranger = { apiKey: asTheirs(process.env.STRANGER_TOKEN) }
  assert.deepEqual([await Volume.list(stranger), await Volume.destroy(volume.volumeId, stranger)], [[], false])

  await administer('PUT', `/workspaces/${volume.name}`, { credentials: true })
  await fails(volume.list('/'), e2b.AuthenticationError)
  await fails(Volume.connect(volume.volumeId), e2b.VolumeNotFoundError)
  await fails(Sandbox.create({ volumeMounts: { '/data': volume } }), e2b.SandboxError, /400.*not found/)
  assert.equal(await Volume.destroy(volume.volumeId), false)
})

test('limits and grants hold', async () => {
  await administer('PUT', '/limits', { max_workspace_mb: 1 })
  const volume = await create()
  await fails(volume.writeFile('/big', new Uint8Array(2 << 20).buffer), e2b.RateLimitError, /workspace/)
  assert.deepEqual(await volume.list('/'), [])
  for (const grant of ['sandbox.rent', 'executor.run']) await administer('DELETE', `/grants/${grant}`)
  await fails(volume.list('/'), VolumeError, /403/)
})
