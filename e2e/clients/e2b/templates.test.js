// e2b_test.go runs this file with BASE_IMAGE, which has only busybox, and with CONTEXT, an empty folder.
import assert from 'node:assert/strict'
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { test } from 'node:test'
import { Sandbox, administer, asTheirs, control, e2b, eventually, fails, rent, sh } from './setup.js'

const { BuildError, Template, waitForFile, waitForPort, waitForProcess } = e2b
const { BASE_IMAGE, CONTEXT } = process.env
const stranger = { apiKey: asTheirs(process.env.STRANGER_TOKEN) }

const busybox = () => Template({ fileContextPath: CONTEXT }).fromImage(BASE_IMAGE)

/** Builds a template, and returns its ids with what was logged. */
async function build(template, name, options) {
  let log = ''
  const built = await Template.build(template, name, { ...options, onBuildLogs: (entry) => (log += `${entry.message}\n`) })
  return { ...built, log }
}

/** Builds an image as "sublet build" does, which is no template. */
async function buildImage(name, steps) {
  const { status } = await fetch(`${process.env.E2B_SANDBOX_URL}/v1/projects/${process.env.PROJECT}/builds`, {
    method: 'POST',
    headers: { Authorization: `Bearer ${process.env.E2B_API_KEY}`, 'Content-Type': 'application/json' },
    body: JSON.stringify({ names: [name], dockerfile: `FROM ${BASE_IMAGE}\n${steps}`, wait: 120 }),
  })
  assert.equal(status, 200)
}

function put(files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(CONTEXT, name)), { recursive: true })
    writeFileSync(join(CONTEXT, name), content)
  }
}

test('steps run as on E2B, and sandboxes get their result', async (t) => {
  put({ 'src/a.txt': 'a', 'src/b.md': 'b', 'src/deep/c.txt': 'c', 'odd $name': 'odd' })
  symlinkSync('/etc/passwd', join(CONTEXT, 'src/link'))
  const template = busybox()
    .runCmd('echo "$(whoami) in $PWD" > first')
    .copy('src/*.txt', 'texts')
    .copy('odd $name', '/opt/', { user: 'root', mode: 0o604 })
    .setEnvs({ PATH: '/app/bin:$PATH', ODD: 'two$\n"lines" \\ $(id) pa$$word $5' })
    .setWorkdir('/app')
    .copy('src', '.')
    .runCmd("cat > second <<'END'\n$HOME\nEND")
    .runCmd('whoami > third; echo "logged $((6 * 7))"', { user: 'root' })
    .runCmd('sudo touch /by-sudo')
    .runCmd('stat -c "%U %a" /opt/odd* a.txt /by-sudo > owners')
    .setUser('other')
  assert.equal(await Template.exists('steps'), false)
  const built = await build(template, 'Steps', { cpuCount: 1, memoryMB: 300 })
  assert.match(built.log, /^logged 42$/m)
  assert.deepEqual([await Template.exists('steps'), await Template.aliasExists('base'), await Template.exists('steps', stranger)], [true, true, false])

  const sandbox = await rent(t, built.templateId)
  assert.equal(await sh(sandbox, 'echo $(whoami) $PWD $HOME; cat /home/user/first second third'), 'other /app /home/other\nuser in /home/user\n$HOME\nroot\n')
  assert.equal(await sh(sandbox, 'printf %s "${PATH%%:*} $ODD"'), '/app/bin two$\n"lines" \\ $(id) pa$$word $5')
  assert.equal(await sh(sandbox, 'echo /home/user/texts/* deep/* $(readlink link)'), '/home/user/texts/a.txt deep/c.txt /etc/passwd\n')
  assert.equal(await sh(sandbox, 'cat owners'), 'root 604\nuser 644\nroot 644\n')
  const { templateId, cpuCount, memoryMB } = await sandbox.getInfo()
  assert.deepEqual([templateId, memoryMB], ['steps', 300])
  if (process.env.IDS === 'root') assert.equal(cpuCount, 1)

  assert.doesNotMatch((await build(template, 'steps')).log, /^logged 42$|^Uploaded/m)
  const child = Template().fromTemplate('steps').runCmd('echo "$(whoami) in $PWD"')
  assert.match((await build(child, 'child')).log, /^other in \/app$/m)
})

test("a copy goes to its user's own home", async (t) => {
  put({ 'home.txt': 'at home' })
  const account = 'mkdir -p /var/db; echo db:x:70:70::/var/db:/bin/sh >> /etc/passwd; echo db:x:70: >> /etc/group'
  await build(busybox().runCmd(account, { user: 'root' }).setUser('db').copy('home.txt', '.'), 'homely')
  assert.equal(await sh(await rent(t, 'homely'), 'cat /var/db/home.txt'), 'at home')
  await fails(build(busybox().setUser('70').copy('home.txt', '.'), 'homely'), BuildError, /step 2.*working folder/)
})

test('the cache is skipped from a step on, or for all', async () => {
  const printed = async (template, options) => (await build(template, 'cached', options)).log.match(/^(one|two)$/gm)
  const first = () => busybox().runCmd('echo one')
  assert.deepEqual(await printed(first().runCmd('echo two')), ['one', 'two'])
  assert.deepEqual(await printed(first().skipCache().runCmd('echo two')), ['two'])
  assert.deepEqual(await printed(first(), { skipCache: true }), ['one'])
})

test('each sandbox has its start command running, and ready', async (t) => {
  const start = 'echo started >> starts; sleep 0.3; exec httpd -f -p 8000'
  await build(busybox().setStartCmd(start, waitForPort(8000)), 'server')
  const sandbox = await rent(t, 'server')
  const served = () => sh(sandbox, 'wget -qO- http://127.0.0.1:8000/starts')
  assert.equal(await served(), 'started\n')
  await sandbox.pause({ mode: 'filesystem' })
  await sandbox.connect()
  assert.equal(await served(), 'started\nstarted\n')

  await build(busybox().setStartCmd("sh -c '(sleep 0.4; touch up) &'", waitForFile('up')), 'daemon')

  await build(busybox().setStartCmd('[ -z "$BREAK" ] && touch up', waitForFile('up')), 'fragile')
  await fails(Sandbox.create('fragile', { envs: { BREAK: '1' } }), e2b.SandboxError, /start command/)
  assert.deepEqual(await Sandbox.list({ query: { template: 'fragile' } }).nextItems(), [])

  const parent = await rent(t, 'fragile')
  await sh(parent, 'rm up; ln -s /absent/up up')
  const { body } = await control('POST', `/sandboxes/${parent.sandboxId}/fork`, { count: 1 })
  assert.match(body[0].error?.message ?? 'no error', /start command/)
})

test("a snapshot has its template's size", async (t) => {
  await build(busybox().setStartCmd('exec sleep 600', waitForProcess('sleep')), 'small', { memoryMB: 128 })
  const { snapshotId } = await (await rent(t, 'small')).createSnapshot()
  assert.equal((await (await rent(t, snapshotId)).getInfo()).memoryMB, 128)
})

test('a failure names its step', async () => {
  const failure = async (template) => {
    const started = await Template.buildInBackground(template, 'failing')
    await eventually(async () => (await Template.getBuildStatus(started)).status === 'error')
    return (await Template.getBuildStatus(started)).reason
  }
  const { step, message, logEntries } = await failure(busybox().setEnvs({ A: 'b' }).runCmd('echo why; exit 3').runCmd('true'))
  assert.deepEqual([step, /exited with 3/.test(message), logEntries.some((entry) => entry.message === 'why')], ['2', true, true])
  assert.equal((await failure(Template().fromImage(`${BASE_IMAGE}-absent`))).step, 'base')
  assert.match((await failure(busybox().setStartCmd('exit 1', waitForFile('never')))).message, /finalize: The start command has failed/)
  await fails(build(busybox().runCmd('true', { user: 'absent' }), 'failing'), BuildError, /absent/)
  await fails(build(busybox().setUser('a\nRUN b'), 'failing'), BuildError, /400.*step 1/)
  await fails(build(busybox().runCmd('true').runCmd('x'.repeat(1 << 16)), 'failing'), BuildError, /step 2.*64 KiB/)
  await fails(build(busybox(), 'host'), BuildError, /409.*taken/)
  await fails(build(busybox(), 'no/name'), BuildError, /400.*name/)
  await fails(build(Template().fromImage(BASE_IMAGE, { username: 'a', password: 'b' }), 'failing'), BuildError, /501/)
  assert.equal(await Template.exists('failing'), false)
})

test('tags name builds', async (t) => {
  const version = async (name) => sh(await rent(t, name), 'cat version')
  const first = await build(busybox().runCmd('echo 1 > version'), 'tagged:v1', { tags: ['stable'] })
  assert.deepEqual(first.tags.toSorted(), ['stable', 'v1'])
  await fails(Sandbox.create('tagged'), e2b.SandboxError, /404.*not found(?=.*tagged:v1)(?=.*tagged:stable)/)
  const second = await build(busybox().runCmd('echo 2 > version'), 'tagged')
  assert.deepEqual([await version('tagged:stable'), await version('tagged')], ['1\n', '2\n'])

  assert.deepEqual(await Template.assignTags('tagged', 'stable'), { buildId: second.buildId, tags: ['stable'] })
  const tags = async () => Object.fromEntries((await Template.getTags(first.templateId)).map(({ tag, buildId }) => [tag, buildId]))
  assert.deepEqual(await tags(), { v1: first.buildId, stable: second.buildId, default: second.buildId })
  for (const wrong of [':tag', 'tagged:']) await fails(Template.assignTags('tagged', wrong), e2b.TemplateError, /400/)
  await Template.removeTags('tagged', ['v1', 'absent'])
  assert.deepEqual(Object.keys(await tags()).sort(), ['default', 'stable'])
  await fails(Sandbox.create('tagged:v1'), e2b.SandboxError, /404/)
  await fails(Template.removeTags('tagged', 'stable', stranger), e2b.TemplateError, /404/)

  const listed = (await control('GET', '/templates')).body.filter(({ templateID }) => templateID === 'tagged')
  assert.deepEqual(listed.map(({ buildID }) => buildID), [second.buildId])
  const status = async (...args) => (await control(...args)).status
  for (const [wish, want] of [[true, 501], [false, 200]]) assert.equal(await status('PATCH', '/v2/templates/tagged', { public: wish }), want)
  assert.deepEqual([await status('DELETE', '/templates/tagged'), await status('DELETE', '/templates/tagged')], [204, 404])
})

test('the default base is the host', { skip: process.env.IDS !== 'root' }, async (t) => {
  const template = Template().fromTemplate('base').runCmd('echo built > /usr/local/share/note', { user: 'root' })
  await build(template.runCmd('echo $BASH > shell').setStartCmd('touch up', waitForFile('up')), 'on-host')
  assert.match(await sh(await rent(t, 'on-host'), 'cat /usr/local/share/note shell up'), /^built\n.*bash\n$/)
})

test('an upload URL is good for its own files, while its token is', async () => {
  const { token, token_id } = await administer('POST', '/tokens', { name: 'brief' })
  const { url } = await (await fetch(`${process.env.E2B_API_URL}/templates/any/files/abc`, { headers: { 'X-API-Key': token } })).json()
  const status = async (url, body = new Uint8Array(1024)) => (await fetch(url, { method: 'PUT', body })).status
  assert.deepEqual([await status(url, 'no archive'), await status(url), await status(url.replace('/abc', '/abd'))], [400, 200, 401])
  assert.equal((await control('GET', '/templates/any/files/abc')).body.present, true)
  await administer('DELETE', `/tokens/${token_id}`)
  assert.equal(await status(url), 401)
})

test("commands start in an image's WORKDIR, and need no home", async (t) => {
  const homeless = 'RUN echo app:x:999:999::/nonexistent:/bin/sh >> /etc/passwd\nUSER app'
  await buildImage('homeless', homeless)
  await buildImage('placed', `${homeless}\nWORKDIR /app`)
  assert.deepEqual([await sh(await rent(t, 'homeless'), 'pwd'), await sh(await rent(t, 'placed'), 'pwd')], ['/\n', '/app\n'])
})

test("user owns its home and its volumes where the base has given away user's usual id", async (t) => {
  await buildImage('node:1', 'RUN echo node:x:1000:1000::/home/node:/bin/sh >> /etc/passwd\nUSER node')
  await build(Template().fromImage('node:1').runCmd('whoami > built'), 'on-node')
  const volume = await e2b.Volume.create('data')
  const sandbox = await rent(t, 'on-node', { volumeMounts: { '/data': volume } })
  await sandbox.files.write('written', 'x')
  assert.equal(await sh(sandbox, 'whoami | tee -a built written > /data/file; cat built; stat -c %U written'), 'user\nuser\nuser\n')
  assert.equal((await volume.getInfo('/file')).uid, 1000)
})
