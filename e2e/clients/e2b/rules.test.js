import assert from 'node:assert/strict'
import { readFileSync, readdirSync } from 'node:fs'
import { test } from 'node:test'
import { Sandbox, administer, asTheirs, e2b, fails, rent, sh } from './setup.js'

test('secrets are resolved, masked and audited', async (t) => {
  const value = 'a-dummy-value-for-the-test'
  await administer('PUT', '/secrets/service/key', { value })
  const sandbox = await rent(t, { envs: { KEY: 'vault://service/key' } })
  assert.equal(await sh(sandbox, 'echo ${#KEY} ${#AGAIN}', { envs: { AGAIN: 'vault://service/key' } }), `${value.length} ${value.length}\n`)
  for (const shown of [await sh(sandbox, 'echo $KEY | tee copy'), await sandbox.files.read('copy')]) {
    assert.ok(shown.includes('service/key') && !shown.includes(value), shown)
  }
  await fails(sandbox.files.write('copy', `${await sandbox.files.read('copy')}more`), e2b.InvalidArgumentError, /only stands for/)
  assert.equal((await sandbox.files.read((await sh(sandbox, 'tar cf copy.tar copy; printf copy.tar')), { format: 'bytes' })).length, 10240)
  assert.equal(await sh(sandbox, 'wc -c < copy'), `${value.length + 1}\n`)
  await fails(sandbox.commands.run('true', { envs: { KEY: 'vault://service/absent' } }), e2b.NotFoundError, /service\/absent/)
  const trail = JSON.stringify(await administer('GET', `/audit?sandbox_id=lse_${sandbox.sandboxId}`))
  assert.ok(trail.includes('tee copy') && trail.includes('service/key') && !trail.includes(value), trail)
})

test("a sandbox's key opens that sandbox alone, while its token is good", async (t) => {
  const { token, token_id } = await administer('POST', '/tokens', { name: 'brief' })
  const [other, sandbox] = [await rent(t), await Sandbox.create({ apiKey: asTheirs(token) })]
  t.after(() => Sandbox.kill(sandbox.sandboxId))
  for (const envdAccessToken of [undefined, other.envdAccessToken, sandbox.trafficAccessToken, token]) {
    const intruder = new Sandbox({ sandboxId: sandbox.sandboxId, envdVersion: '0.6.4', envdAccessToken })
    await fails(intruder.commands.run('true'), e2b.AuthenticationError)
    await fails(intruder.files.read('.profile'), e2b.AuthenticationError)
  }
  const link = await sandbox.downloadUrl('/etc/hostname')
  assert.equal((await fetch(link)).status, 200)
  await administer('DELETE', `/tokens/${token_id}`)
  await fails(sandbox.commands.run('true'), e2b.AuthenticationError)
  assert.equal((await fetch(link)).status, 401)
})

test("another project's sandbox does not exist", async (t) => {
  const { sandboxId } = await rent(t)
  const stranger = { apiKey: asTheirs(process.env.STRANGER_TOKEN) }
  await fails(Sandbox.connect(sandboxId, stranger), e2b.SandboxNotFoundError)
  assert.deepEqual([await Sandbox.kill(sandboxId, stranger), await Sandbox.list(stranger).nextItems()], [false, []])
})

test('limits and grants hold', async (t) => {
  await administer('PUT', '/limits', { max_sandboxes: 1, max_disk_mb: 32 })
  const sandbox = await rent(t)
  await fails(Sandbox.create({ retries: 0 }), e2b.RateLimitError, /sandboxes/)
  await fails(sandbox.files.write('big', new Blob([new Uint8Array(48 << 20)]), { gzip: true }), e2b.NotEnoughSpaceError)
  await administer('DELETE', '/grants/sandbox.rent')
  await fails(sandbox.commands.run('true'), e2b.SandboxError, /sandbox\.rent/)
  await administer('PUT', '/grants/sandbox.rent', { limit: 0 })
  await sandbox.kill()
  await fails(Sandbox.create(), e2b.RateLimitError, /sandbox\.rent/)
  await administer('PUT', '/grants/sandbox.rent', { clear: true })
})

test('these tests call every public method', () => {
  const folder = new URL('.', import.meta.url)
  const tests = readdirSync(folder).filter((name) => name.endsWith('.js')).map((name) => readFileSync(new URL(name, folder))).join()
  const declarations = readFileSync(new URL('../node_modules/e2b/dist/index.d.ts', folder), 'utf8')
  for (const name of ['Sandbox', 'SandboxApi', 'Commands', 'CommandHandle', 'Pty', 'Filesystem', 'WatchHandle', 'Git', 'Volume']) {
    const [body] = declarations.match(new RegExp(`^declare class ${name}\\b[^]*?^}`, 'm'))
    const methods = [...body.matchAll(/^ +(?:static )?(?!constructor)(\w+)[(<]/gm)].map((match) => match[1])
    assert.ok(methods.length > 0, name)
    assert.deepEqual(methods.filter((method) => !tests.includes(`.${method}(`)), [], name)
  }
})
