// Follows the manual's recipe for HTTPS, in the sandbox whose id is the argument.
import { Sandbox, Volume } from 'e2b'
import { eventually } from './setup.js'

const sandbox = await Sandbox.connect(process.argv[2])
await sandbox.files.write('index.html', 'a page')
await sandbox.commands.run('python3 -m http.server 8000', { background: true, timeoutMs: 0 })
const url = `https://${sandbox.getHost(8000)}`
await eventually(async () => (await fetch(url)).ok)

const volume = await Volume.create('secure')
await volume.writeFile('/file', 'a file')
console.log(await (await fetch(url)).text(), 'and', await volume.readFile('/file'))
process.exit()
