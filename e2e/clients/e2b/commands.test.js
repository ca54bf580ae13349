import assert from 'node:assert/strict'
import { after, test } from 'node:test'
import { Sandbox, e2b, eventually, fails, recent, sh } from './setup.js'

const sandbox = await Sandbox.create({ envs: { A: 'sandbox', B: 'sandbox' } })
after(() => sandbox.kill())
const { commands, pty } = sandbox
const runs = async (pid) => (await commands.list()).some((process) => process.pid === pid)
const noSuchPid = 999_999

test('a command has the user, folder and variables that E2B gives it', async () => {
  assert.equal(await sh(sandbox, 'echo $(whoami) $PWD $HOME $A $B', { envs: { B: 'call' } }), 'user /home/user /home/user sandbox call\n')
  assert.equal(await sh(sandbox, 'echo $(whoami) $PWD', { user: 'root' }), 'root /root\n')
  assert.equal(await sh(sandbox, 'sudo -E printenv A; pwd; cat', { cwd: '/tmp' }), 'sandbox\n/tmp\n')
  await sh(sandbox, `echo 'export FROM=profile' >> ~/.profile`)
  assert.equal(await sh(sandbox, 'echo $FROM'), 'profile\n')
  await fails(commands.run('true', { cwd: '/nowhere' }), e2b.InvalidArgumentError, /cwd/)
  await fails(commands.run('true', { user: 'nobody-here' }), e2b.AuthenticationError)
})

test('a failure carries its code and both streams', async () => {
  await assert.rejects(commands.run('echo out; echo err >&2; exit 3'), (error) => {
    assert.ok(error instanceof e2b.CommandExitError)
    assert.deepEqual([error.exitCode, error.stdout, error.stderr, error.error], [3, 'out\n', 'err\n', 'exit status 3'])
    return true
  })
})

test('output streams while the command runs, and all of it arrives', async () => {
  const seen = { out: '', err: '' }
  const process = await commands.run('echo asking; echo warning >&2; read answer; echo got $answer; cat', {
    background: true,
    stdin: true,
    onStdout: (text) => (seen.out += text),
    onStderr: (text) => (seen.err += text),
  })
  await eventually(() => seen.out === 'asking\n' && seen.err === 'warning\n')
  await commands.sendStdin(process.pid, 'é\n')
  await process.sendStdin(new Uint8Array([65, 66]))
  await process.closeStdin()
  assert.equal((await process.wait()).stdout, 'asking\ngot é\nAB')
  assert.equal(await sh(sandbox, 'yes 日本語 | head -n 300000'), '日本語\n'.repeat(300_000))
})

test('what a child prints just after the shell has exited is part of the result', async () => {
  assert.equal(await sh(sandbox, 'exec > >(sleep 0.2; cat); echo late'), 'late\n')
  assert.equal(await sh(sandbox, 'sleep 600 & echo started'), 'started\n')
})

test('stdin takes more than a pipe holds, and only if it was asked for', async () => {
  const counting = await commands.run('wc -c', { background: true, stdin: true })
  await commands.sendStdin(counting.pid, new Uint8Array(3_000_000))
  await commands.closeStdin(counting.pid)
  assert.equal((await counting.wait()).stdout, '3000000\n')
  const deaf = await commands.run('sleep 600', { background: true })
  await fails(commands.sendStdin(deaf.pid, 'x'), e2b.SandboxError, /stdin/)
  await deaf.kill()
})

test('input can be a stream', recent, async () => {
  const process = await commands.run('head -n 2', { background: true, stdin: true })
  const input = commands.streamInput(process.pid)
  await input.send('one\n')
  await input.send('two\n')
  await input.close()
  assert.equal((await process.wait()).stdout, 'one\ntwo\n')
  await fails(commands.streamInput(noSuchPid).close(), e2b.NotFoundError)
})

test('a process outlives its connection, and is listed until it is killed', async () => {
  const started = await commands.run('echo $$ > pid; cat', { background: true, stdin: true, cwd: '/tmp' })
  await started.disconnect()
  const listed = (await commands.list()).find((process) => process.pid === started.pid)
  assert.deepEqual([listed.cmd, listed.args, listed.cwd], ['/bin/bash', ['-l', '-c', 'echo $$ > pid; cat'], '/tmp'])
  const again = await commands.connect(started.pid)
  await commands.sendStdin(started.pid, 'later')
  await eventually(() => again.stdout === 'later')
  assert.equal(await sandbox.files.read('/tmp/pid'), `${started.pid}\n`)

  assert.equal(await commands.kill(started.pid), true)
  await fails(again.wait(), e2b.CommandExitError, /killed/)
  assert.deepEqual([await runs(started.pid), await commands.kill(started.pid)], [false, false])
})

test('a timeout kills the command', async () => {
  const process = await commands.run('sleep 600', { background: true, timeoutMs: 2000 })
  await fails(process.wait(), e2b.TimeoutError)
  await eventually(async () => !(await runs(process.pid)))
})

test('a pid that names no process is not found', async () => {
  await fails(commands.connect(noSuchPid), e2b.NotFoundError)
  await fails(commands.sendStdin(noSuchPid, 'x'), e2b.NotFoundError)
  await fails(commands.closeStdin(noSuchPid), e2b.NotFoundError)
  await fails(pty.connect(noSuchPid), e2b.NotFoundError)
  await fails(pty.sendInput(noSuchPid, new Uint8Array(1)), e2b.NotFoundError)
  await fails(pty.resize(noSuchPid, { cols: 1, rows: 1 }), e2b.NotFoundError)
  assert.deepEqual([await pty.kill(noSuchPid), await commands.kill(1)], [false, false])
})

function screen() {
  let text = ''
  return { onData: (data) => (text += Buffer.from(data)), shows: (pattern) => eventually(() => pattern.test(text)) }
}

test('a terminal resizes, takes keys and can be taken up again', async () => {
  const [first, second] = [screen(), screen()]
  await sh(sandbox, 'echo RC=read >> ~/.bashrc')
  const terminal = await pty.create({ cols: 80, rows: 24, cwd: '/tmp', envs: { B: 'terminal' }, onData: first.onData })
  const type = (keys) => pty.sendInput(terminal.pid, Buffer.from(keys))
  await type('echo $(stty size) $PWD $B $RC $TERM\n')
  await first.shows(/24 80 \/tmp terminal read xterm-256color/)
  await terminal.disconnect()

  const again = await pty.connect(terminal.pid, { onData: second.onData })
  await pty.resize(terminal.pid, { cols: 120, rows: 40 })
  await type('stty size; exit 7\n')
  await second.shows(/40 120/)
  await fails(again.wait(), e2b.CommandExitError, /7/)
})

test('a terminal can be killed', async (t) => {
  const { onData, shows } = screen()
  const terminal = await pty.create({ cols: 80, rows: 24, user: 'root', onData })
  await t.test('and takes a stream of keys', recent, async () => {
    const keys = pty.streamInput(terminal.pid)
    await keys.send('echo I am $(whoami)\n')
    await shows(/I am root/)
    await keys.close()
  })
  assert.equal(await pty.kill(terminal.pid), true)
  await fails(terminal.wait(), e2b.CommandExitError)
})
