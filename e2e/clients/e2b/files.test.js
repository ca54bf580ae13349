import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { after, test } from 'node:test'
import { Sandbox, e2b, eventually, fails, rent, sh } from './setup.js'

const sandbox = await Sandbox.create()
after(() => sandbox.kill())
const { files } = sandbox

test('every form of writing, and every form of reading', async () => {
  const bytes = randomBytes(300_000)
  const forms = { buffer: () => new Uint8Array(bytes).buffer, blob: () => new Blob([bytes]), stream: () => new Blob([bytes]).stream() }
  for (const [name, data] of Object.entries(forms)) {
    for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
      const written = await files.write(`forms/${name}`, data(), options)
      assert.deepEqual([written.name, written.path, written.type], [name, `/home/user/forms/${name}`, 'file'])
      assert.ok(bytes.equals(await files.read(written.path, { format: 'bytes', ...options })))
      await files.remove(written.path)
    }
  }
  for (const text of ['', 'línea\r\n']) {
    await files.write('~/text', text)
    assert.equal(await files.read('text'), text)
    assert.equal(await (await files.read('text', { format: 'blob' })).text(), text)
    assert.equal(await new Response(await files.read('text', { format: 'stream' })).text(), text)
  }
})

test('many files at once, with names that stay as they are', async () => {
  const entries = ['many/a b/é.txt', 'many/"quoted"', 'many/100%;$x', '/tmp/absolute'].map((path) => ({ path, data: path }))
  for (const options of [{}, { useOctetStream: true }]) {
    assert.equal((await files.writeFiles(entries, options)).length, entries.length)
    for (const { path } of entries) {
      assert.equal(await files.read(path), path)
      await files.remove(path)
    }
  }
  assert.deepEqual(await files.write([]), [])
})

test('files belong to the user that is named, who can write anywhere', async () => {
  await files.write('/opt/made/by-user', 'x')
  await files.write('by-root', 'x', { user: 'root' })
  assert.equal(await sh(sandbox, 'sudo stat -c %U /opt/made /opt/made/by-user /root/by-root'), 'user\nuser\nroot\n')
  await fails(files.write('file', 'x', { user: 'nobody-here' }), e2b.AuthenticationError)
})

test('describe, list, rename and remove', async () => {
  assert.deepEqual([await files.makeDir('tree/sub'), await files.makeDir('tree/sub')], [true, false])
  await files.write('tree/sub/file', 'four')
  await sh(sandbox, 'ln -s sub/file tree/link')
  const { modifiedTime, ...info } = await files.getInfo('tree/sub/file')
  assert.deepEqual(JSON.parse(JSON.stringify(info)), {
    name: 'file', path: '/home/user/tree/sub/file', type: 'file', size: 4, mode: 0o644, permissions: '-rw-r--r--', owner: 'user', group: 'user',
  })
  assert.ok(Math.abs(modifiedTime - Date.now()) < 300_000)
  assert.equal((await files.getInfo('tree/link')).symlinkTarget, '/home/user/tree/sub/file')
  assert.equal((await files.getInfo('tree')).type, e2b.FileType.DIR)

  const list = async (options) => (await files.list('tree', options)).map((entry) => entry.path.replace('/home/user/tree/', ''))
  assert.deepEqual(await list(), ['link', 'sub'])
  assert.deepEqual(await list({ depth: 2 }), ['link', 'sub', 'sub/file'])

  assert.equal((await files.rename('tree/sub', '/tmp/new/place')).path, '/tmp/new/place')
  assert.deepEqual([await files.exists('tree/sub'), await files.read('/tmp/new/place/file')], [false, 'four'])
  await files.remove('/tmp/new')
  await files.remove('/tmp/new')
  assert.equal(await files.exists('/tmp/new'), false)
})

test('mistakes have their own classes', async () => {
  for (const call of ['read', 'getInfo', 'list']) await fails(files[call]('absent'), e2b.FileNotFoundError)
  await fails(files.rename('absent', 'other'), e2b.FileNotFoundError)
  await fails(files.watchDir('absent', () => {}), e2b.FileNotFoundError)
  await files.write('plain', '')
  await fails(files.list('plain'), e2b.InvalidArgumentError)
  await fails(files.makeDir('plain'), e2b.InvalidArgumentError)
  await fails(files.watchDir('plain', () => {}), e2b.InvalidArgumentError)
  await fails(files.read('/tmp'), e2b.InvalidArgumentError)
  await fails(files.write('/tmp', 'x'), e2b.InvalidArgumentError)
  await fails(files.remove(''), e2b.InvalidArgumentError)
})

test('a mount is never emptied by a move or a removal', async () => {
  await files.write('/work/kept', 'here')
  for (const [from, to] of [['/work', '/work/old'], ['/work/.', '/tmp/old'], ['/home', 'old'], ['~', 'old']]) {
    await fails(files.rename(from, to), e2b.InvalidArgumentError)
  }
  await fails(files.remove('/work'), e2b.InvalidArgumentError, /mount/)
  assert.deepEqual([await files.read('/work/kept'), await files.exists('plain'), await files.exists('plain/below')], ['here', true, false])
})

test('metadata stays with a file until it is written again', async () => {
  const metadata = { author: 'an agent', step: '2' }
  assert.deepEqual((await files.write('labelled/file', 'x', { metadata })).metadata, metadata)
  assert.deepEqual((await files.rename('labelled/file', 'labelled/moved')).metadata, metadata)
  assert.deepEqual((await files.list('labelled'))[0].metadata, metadata)
  await files.write('labelled/moved', 'y')
  assert.equal((await files.getInfo('labelled/moved')).metadata, undefined)
})

async function watch(t, path, options) {
  const events = []
  await files.makeDir(path)
  const watcher = await files.watchDir(path, (event) => events.push(event), options)
  t.after(() => watcher.stop())
  const find = (type, name) => events.find((event) => event.type === type && event.name === name)
  return { events, sees: (type, name) => eventually(() => find(type, name)).then(() => find(type, name)) }
}

test('a watch reports each kind of change', async (t) => {
  await files.makeDir('flat/sub')
  const { events, sees } = await watch(t, 'flat')
  await sh(sandbox, 'cd flat; touch sub/unseen; echo > a; chmod +x a; mv a b; rm b')
  for (const [type, name] of [['create', 'a'], ['write', 'a'], ['chmod', 'a'], ['rename', 'a'], ['create', 'b'], ['remove', 'b']]) await sees(type, name)
  assert.ok(!events.some((event) => event.name.includes('unseen')))
})

test('a recursive watch follows new folders', async (t) => {
  const { sees } = await watch(t, 'deep', { recursive: true, includeEntry: true })
  await files.makeDir('deep/new')
  await sees('create', 'new')
  await files.write('deep/new/file', 'text')
  assert.equal((await sees('write', 'new/file')).entry.path, '/home/user/deep/new/file')
})

test('a watch ends with its sandbox', async (t) => {
  const doomed = await rent(t)
  const ended = Promise.withResolvers()
  await doomed.files.watchDir('.', () => {}, { onExit: ended.resolve })
  await doomed.kill()
  assert.ok((await ended.promise) instanceof e2b.TimeoutError)
})

test("a watcher can be polled, as Python's SDK does", async () => {
  const call = async (method, request) => {
    const headers = { 'Content-Type': 'application/json', 'E2b-Sandbox-Id': sandbox.sandboxId, 'X-Access-Token': sandbox.envdAccessToken }
    return (await fetch(`${process.env.E2B_SANDBOX_URL}/filesystem.Filesystem/${method}`, { method: 'POST', headers, body: JSON.stringify(request) })).json()
  }
  await files.makeDir('polled')
  const watcher = await call('CreateWatcher', { path: 'polled' })
  await files.makeDir('polled/new')
  assert.deepEqual((await call('GetWatcherEvents', watcher)).events, [{ name: 'new', type: 'EVENT_TYPE_CREATE' }])
  for (let round = 0; round < 10; round++) {
    await sh(sandbox, `cd polled; mkdir ${round}-{1..300}`)
    assert.equal((await call('GetWatcherEvents', watcher)).events.length, 300)
  }
  assert.deepEqual(await call('RemoveWatcher', watcher), {})
  assert.equal((await call('GetWatcherEvents', watcher)).code, 'not_found')
  assert.equal((await call('CreateWatcher', { path: 'absent' })).code, 'not_found')
})

test('a signed URL does one thing to one file, for a time', async () => {
  const form = new FormData()
  form.append('file', new Blob(['<script>']), 'ignored')
  const upload = await sandbox.uploadUrl('signed.html', { useSignatureExpiration: 600 })
  assert.equal((await fetch(upload, { method: 'POST', body: form })).status, 200)
  const download = await sandbox.downloadUrl('signed.html')
  const response = await fetch(download, { headers: { Origin: 'https://app.test' } })
  assert.deepEqual([await response.text(), response.headers.get('Content-Disposition')], ['<script>', 'attachment; filename=signed.html'])
  assert.equal((await fetch(await sandbox.downloadUrl('absent'))).status, 404)

  for (const [url, method] of [
    [upload, 'GET'],
    [download, 'POST'],
    [download.replace('signed.html', 'text'), 'GET'],
    [`${download}&username=root`, 'GET'],
    [upload.replace(/expiration=\d+/, 'expiration=9999999999'), 'POST'],
    [await sandbox.downloadUrl('signed.html', { useSignatureExpiration: -10 }), 'GET'],
  ]) {
    assert.equal((await fetch(url, { method })).status, 401, `${method} ${url}`)
  }
})
