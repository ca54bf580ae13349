import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Sandbox, administer, e2b, eventually, fails, rent, sh, visit } from './setup.js'

// The project allows the first two of these, which share an address.
const sites = process.env.SITES.split(' ')
const [a, b, forbidden] = sites.map((url) => new URL(url).hostname)

/** Returns a 1 for each site that the sandbox reaches, and a 0 for each other. */
const reach = (sandbox) => sh(sandbox, sites.map((url) => `curl -fso /dev/null ${url} && printf 1 || printf 0`).join('; '))

test("network settings only narrow the project's", async (t) => {
  const all = [e2b.ALL_TRAFFIC]
  for (const [options, want] of [
    [{}, '110'],
    [{ allowInternetAccess: false }, '000'],
    [{ network: { denyOut: all } }, '000'],
    [{ network: { denyOut: all, allowOut: [a] } }, '100'],
    [{ network: { allowOut: all } }, '110'],
    [{ network: { denyOut: [process.env.SITES_ADDRESS] } }, '000'],
    [{ network: { denyOut: [process.env.SITES_ADDRESS], allowOut: [b] } }, '010'],
    [{ network: { denyOut: all, allowOut: [a, forbidden] } }, '100'],
  ]) {
    assert.equal(await reach(await rent(t, options)), want, JSON.stringify(options))
  }
})

test('an update replaces the settings of a running sandbox', async (t) => {
  const sandbox = await rent(t)
  const network = { allowOut: [b], denyOut: [e2b.ALL_TRAFFIC] }
  await sandbox.updateNetwork(network)
  assert.equal(await reach(sandbox), '010')
  const shown = (await sandbox.getInfo()).network
  assert.deepEqual({ allowOut: shown.allowOut, denyOut: shown.denyOut }, network)
  await sandbox.updateNetwork({})
  assert.equal(await reach(sandbox), '110')
  await fails(sandbox.updateNetwork({ denyOut: ['not a host'] }), e2b.SandboxError, /400/)
  await fails(Sandbox.create({ network: { rules: { [a]: [{ transform: { headers: { Key: '${e2b.identity.tokens.a}' } } }] } } }), e2b.SandboxError, /501.*identity/)
})

const tellHost = `python3 -c '
import http.server as h
class Tell(h.BaseHTTPRequestHandler):
    def do_GET(self): self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + str(self.headers).encode())
server = h.HTTPServer(("127.0.0.1", 8000), Tell); print("up", flush=True); server.serve_forever()'`

async function serve(t, network) {
  const sandbox = await rent(t, { network })
  const server = await sandbox.commands.run(tellHost, { background: true })
  await eventually(() => server.stdout)
  await server.disconnect()
  return { sandbox, host: sandbox.getHost(8000), key: { 'e2b-traffic-access-token': sandbox.trafficAccessToken } }
}

test('a port is open to its traffic token, or to all where the project and the sandbox agree', async (t) => {
  const [plain, closed] = [await serve(t, { maskRequestHost: 'app.test:${PORT}' }), await serve(t, { allowPublicTraffic: false })]
  const status = async (host, key) => (await visit(host, key)).status
  const seen = await visit(plain.host, plain.key)
  assert.match(seen.body, /^Host: app.test:8000$/m)
  assert.doesNotMatch(seen.body, /traffic/i)
  assert.deepEqual([await status(plain.host), await status(plain.host, closed.key)], [401, 401])

  await administer('PUT', '/network', { allow_hosts: [a, b], public_ports: true })
  assert.deepEqual([await status(plain.host), await status(closed.host), await status(closed.host, closed.key)], [200, 403, 200])
  assert.equal(await status(plain.host.replace('8000', '8001')), 502)
  await plain.sandbox.pause()
  assert.equal(await status(plain.host), 409)
})
