import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import { test } from 'node:test'
import { administer, asTheirs, e2b, everyPage, fails, rent, sh } from './setup.js'

const { Secret } = e2b
const withSecrets = { skip: !Secret && 'this version of the SDK lacks them' }

// Each answers with the digest of the header X-Key, and then with the header.
const [first, second] = process.env.MIRRORS.split(' ').map((url) => new URL(url))
const call = (sandbox, site) => sh(sandbox, `curl -sS -H 'X-Key: own' ${site}`)
const mirrored = (arrived, cameBack = arrived) => `${createHash('sha256').update(arrived).digest('hex')}\n${cameBack}`
const setting = (value, name = 'X-Key') => [{ transform: { headers: { [name]: value } } }]

test('a secret is stored, replaced, listed and destroyed', withSecrets, async () => {
  const created = await Secret.create('First-Key', 'a-dummy-value', { metadata: { team: 'a' } })
  assert.deepEqual([created.name, created.version, created.metadata], ['first-key', 1, { team: 'a' }])
  await fails(Secret.create('first-key', 'another'), e2b.SecretError, /409/)
  for (const [name, value] of [['sec_x', 'value'], ['a/b', 'value'], ['a b', 'value'], ['ok', ''], ['ok', 'two\nlines']]) {
    await fails(Secret.create(name, value), e2b.SecretError, /400/)
  }

  const updated = await Secret.update('FIRST-KEY', 'a-second-value')
  assert.deepEqual({ ...updated, updatedAt: 0 }, { ...created, version: 2, updatedAt: 0 })
  assert.deepEqual(await Secret.getInfo(created.secretId), updated)
  assert.deepEqual((await Secret.update(created.secretId, 'a-third-value', { metadata: {} })).metadata, {})

  await Secret.create('other', 'a-dummy-value')
  await administer('PUT', '/secrets/service/key', { value: 'a-dummy-of-the-operator' })
  assert.deepEqual((await everyPage(Secret.list({ limit: 1 }))).map((s) => s.name), ['other', 'first-key'])
  assert.equal(await Secret.exists(created.secretId, { apiKey: asTheirs(process.env.STRANGER_TOKEN) }), false)

  assert.deepEqual([await Secret.destroy('first-key'), await Secret.destroy('first-key')], [true, false])
  await fails(Secret.update('first-key', 'value'), e2b.SecretNotFoundError)
  assert.doesNotMatch(JSON.stringify(await administer('GET', '/audit')), /a-(dummy|second|third)-value/)
})

test("a rule sends a secret's present value, through a pause and into a fork", withSecrets, async (t) => {
  await Secret.create('token', 'a-dummy-token-1')
  const rules = { [first.hostname]: setting(`Bearer ${Secret.fill('token')}`) }
  const sandbox = await rent(t, { network: { allowOut: ({ rules }) => [...rules.keys()], rules } })
  assert.equal(await call(sandbox, first), mirrored('Bearer a-dummy-token-1', 'Bearer [masked:e2b/token]'))
  assert.deepEqual((await sandbox.getInfo()).network.rules, rules)

  await Secret.update('token', 'a-dummy-token-2')
  const want = mirrored('Bearer a-dummy-token-2', 'Bearer [masked:e2b/token]')
  for (const options of [{}, { mode: 'filesystem' }]) {
    await sandbox.pause(options)
    assert.deepEqual((await sandbox.getInfo()).network.rules, rules)
    await sandbox.connect()
    assert.equal(await call(sandbox, first), want)
  }
  assert.match(await sh(sandbox, 'echo $JAVA_TOOL_OPTIONS'), /trustStore/)
  const [fork] = await sandbox.fork()
  t.after(() => fork.kill())
  assert.equal(await call(fork, first), want)

  await Secret.destroy('token')
  assert.match(await call(sandbox, first), /no secret e2b\/token/)
})

test('an update replaces the rules, all or none, and shows no literal value', withSecrets, async (t) => {
  const sandbox = await rent(t)
  const both = async () => [await call(sandbox, first), await call(sandbox, second)]
  const rules = {
    '*.world.test': setting('a-dummy-for-any-host'),
    [first.hostname.toUpperCase()]: [...setting('replaced', 'x-key'), ...setting('a-dummy-for-the-first')],
  }
  await sandbox.updateNetwork({ rules })
  const want = [mirrored('a-dummy-for-the-first', '[masked:rule]'), mirrored('a-dummy-for-any-host', '[masked:rule]')]
  assert.deepEqual(await both(), want)

  const { network } = await sandbox.getInfo()
  assert.doesNotMatch(JSON.stringify([network, await administer('GET', '/audit')]), /a-dummy-for/)
  await sandbox.updateNetwork(network)
  await fails(sandbox.updateNetwork({ denyOut: ['not a host'] }), e2b.SandboxError, /400/)
  for (const bad of [{ '*': setting('a') }, { 'a.test': setting('a', 'Host') }, { 'a.test': setting('a\r\nb: c') }]) {
    await fails(sandbox.updateNetwork({ allowInternetAccess: false, rules: bad }), e2b.SandboxError, /400.*header rule 1/)
  }
  assert.deepEqual(await both(), want)

  await sandbox.updateNetwork({ rules: { ...rules, [second.hostname]: [] } })
  assert.equal(await call(sandbox, second), mirrored('own'))
  await sandbox.updateNetwork({})
  assert.deepEqual(await both(), [mirrored('own'), mirrored('own')])
})

test("the operator's secret goes only to its hosts", withSecrets, async (t) => {
  await administer('PUT', '/secrets/service/kept', { value: 'a-dummy-kept-outside', hosts: [first.hostname] })
  const rulesFor = (site) => ({ network: { rules: { [site.hostname]: setting(Secret.fill('service/kept')) } } })
  await assert.rejects(e2b.Sandbox.create(rulesFor(second)), /not among its hosts/)
  assert.deepEqual(await everyPage(e2b.Sandbox.list()), [])
  assert.equal(await call(await rent(t, rulesFor(first)), first), mirrored('a-dummy-kept-outside', '[masked:service/kept]'))

  // Without its service, this name would come back as that of another secret.
  const rules = { [first.hostname]: setting(Secret.fill('e2b/UPPER')) }
  assert.deepEqual((await (await rent(t, { network: { rules } })).getInfo()).network.rules, rules)
})
