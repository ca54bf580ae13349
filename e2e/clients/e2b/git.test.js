import assert from 'node:assert/strict'
import { test } from 'node:test'
import { e2b, fails, rent, sh } from './setup.js'

test('work in a repository', async (t) => {
  const sandbox = await rent(t)
  const { git, files } = sandbox
  await fails(git.status('/tmp'), e2b.CommandExitError)
  await git.configureUser('Test', 'test@world.test')
  await git.init('repo', { initialBranch: 'main' })
  await git.setConfig('core.abbrev', '9', { scope: 'local', path: 'repo' })
  assert.deepEqual([await git.getConfig('user.name'), await git.getConfig('core.abbrev', { scope: 'local', path: 'repo' }), await git.getConfig('no.such')], ['Test', '9', undefined])

  await files.write('repo/file', 'first')
  assert.equal((await git.status('repo')).untrackedCount, 1)
  await git.add('repo')
  await git.commit('repo', "it's the first")
  await fails(git.commit('repo', 'nothing'), e2b.CommandExitError)

  await files.write('repo/file', 'second')
  await git.add('repo', { files: ['file'] })
  await git.reset('repo', { paths: ['file'] })
  assert.equal((await git.status('repo')).stagedCount, 0)
  await git.restore('repo', { paths: ['file'] })
  assert.equal(await files.read('repo/file'), 'first')

  await git.createBranch('repo', 'topic')
  assert.deepEqual(await git.branches('repo'), { branches: ['main', 'topic'], currentBranch: 'topic' })
  await git.checkoutBranch('repo', 'main')
  await git.deleteBranch('repo', 'topic')
  await fails(git.checkoutBranch('repo', 'topic'), e2b.CommandExitError)

  await fails(git.pull('repo'), e2b.GitUpstreamError)
  await git.init('/tmp/bare', { bare: true, initialBranch: 'main' })
  await git.remoteAdd('repo', 'origin', '/tmp/bare')
  assert.equal(await git.remoteGet('repo', 'origin'), '/tmp/bare')
  await git.push('repo', { remote: 'origin', branch: 'main' })
  assert.equal(await sh(sandbox, 'git -C /tmp/bare log --format=%s'), "it's the first\n")
})

test('clone, push and pull over the network', async (t) => {
  const { git, files } = await rent(t)
  const url = new URL(process.env.REPOSITORY)
  const login = { username: 'agent', password: process.env.REPOSITORY_PASSWORD }
  await fails(git.clone(url.href), e2b.GitAuthError)
  await git.clone(url.href, { path: 'one', ...login })
  await git.clone(url.href, { path: 'two', ...login })
  await files.write('one/new', 'pushed')
  await git.add('one')
  await git.commit('one', 'second', { authorName: 'Test', authorEmail: 'test@world.test' })
  await fails(git.push('one'), e2b.GitAuthError)
  await git.push('one', login)
  await git.dangerouslyAuthenticate({ host: url.host, protocol: 'http', ...login })
  await git.pull('two')
  assert.equal(await files.read('two/new'), 'pushed')
})
