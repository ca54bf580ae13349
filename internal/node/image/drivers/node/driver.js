// Runs cells in this interpreter, for Node.js 18 and later.
'use strict'

const inspector = require('node:inspector')
const path = require('node:path')
const process = require('node:process')
const { setImmediate } = require('node:timers')
const { Worker } = require('node:worker_threads')
const channel = require('./channel.js')
const { reseed } = require('./copies.js')
const ending = require('./ending.js')
const { describeError, formatsOf } = require('./formats.js')
const { commonVariables, importsFor } = require('./modules.js')
const names = require('./names.js')
const output = require('./output.js')
const owners = require('./owners.js')
const { transpile } = require('./transpile.js')
require('./timers.js')
// A cell's names are globals, and may replace any of these. The other files keep theirs too.
const { Atomics, Map, Object, Promise, Reflect, console } = globalThis

const language = process.argv.splice(1)[1] ?? 'javascript'
const session = new inspector.Session()
const [heard, ended] = [new Int32Array(new SharedArrayBuffer(4)), new Int32Array(new SharedArrayBuffer(4))]

/** @type {{ count: number, interrupted: boolean, saved: Map<string, string | undefined> } | undefined} */
let current

/**
 * @param {unknown} value
 * @param {'display' | 'result'} kind
 */
function publish(value, kind) {
  if (!current) return console.log(value)
  channel.send([...formatsOf(value), [kind, '']])
  if (kind === 'display') channel.awaitReceipt(current.count)
}

/** @param {channel.Request} request */
function run({ count, env, code }) {
  const cell = { count, interrupted: false, saved: new Map([...env.keys()].map((name) => [name, process.env[name]])) }
  current = cell
  for (const [name, value] of env) process.env[name] = value
  reseed()
  channel.send([['begun', '']])
  owners
    .runAs(cell, () => evaluate(code, `<cell-${count}>`))
    .then((value) => {
      if (current !== cell || value === undefined) return
      remember(value)
      publish(value, 'result')
    })
    .then(() => [], describeError)
    // A promise that the cell has left rejected is reported before this.
    .then((error) => setImmediate(finish, count, error))
}

/** @type {unknown} */
let lastValue

/**
 * Keeps a cell's value in the variable _, unless a cell has taken that, as for lodash.
 * @param {unknown} value
 */
function remember(value) {
  if (Object.is(Reflect.get(globalThis, '_'), lastValue)) Reflect.set(globalThis, '_', (lastValue = value))
}

/**
 * The inspector's REPL mode has top-level await, and gives the value of the last statement.
 * @param {string} code
 * @param {string} name
 * @returns {Promise<unknown>}
 */
async function evaluate(code, name) {
  const { script, hasValue } = transpile(code, name, language)
  /** @type {inspector.Runtime.EvaluateParameterType & { replMode: boolean }} */
  const request = { expression: `${script}\n//# sourceURL=${name}`, replMode: true, objectGroup: name }
  /** @type {inspector.Runtime.EvaluateReturnType} */
  const outcome = await new Promise((resolve) => {
    // An interrupt gives a failure, and ends the cell by itself.
    session.post('Runtime.evaluate', request, (failure, answer) => failure || resolve(answer))
  })
  const value = unwrap(outcome.exceptionDetails?.exception ?? outcome.result)
  session.post('Runtime.releaseObjectGroup', { objectGroup: name })
  if (outcome.exceptionDetails) throw value
  return hasValue ? value : undefined
}

/** What the inspector hands over to. */
const inbox = { value: /** @type {unknown} */ (undefined), objectId: '' }

/**
 * Returns the value that the inspector describes.
 * @param {inspector.Runtime.RemoteObject} remote
 */
function unwrap({ objectId, value, unserializableValue }) {
  const argument = objectId ? { objectId } : unserializableValue ? { unserializableValue } : { value }
  const functionDeclaration = 'function (value) { this.value = value }'
  session.post('Runtime.callFunctionOn', { objectId: inbox.objectId, functionDeclaration, arguments: [argument] })
  const received = inbox.value
  inbox.value = undefined
  return received
}

/**
 * Ends a cell, unless it has ended already.
 * @param {number} count
 * @param {channel.Frame[]} error
 */
function finish(count, error) {
  if (current?.count !== count) return
  ending.end(ended, count)
  for (const [name, value] of current.saved) {
    if (value === undefined) delete process.env[name]
    else process.env[name] = value
  }
  current = undefined
  channel.send([...error, ['done', '']])
}

/** @param {number} count */
function interrupt(count) {
  if (current?.count !== count) return
  current.interrupted = true
  const name = 'KeyboardInterrupt'
  finish(count, [['name', name], ['value', ''], ['traceback', name], ['error', '']])
}

function watchForInterrupts() {
  const workerData = { heard, ended, running: owners.running }
  // A cell's NODE_OPTIONS is not for the watchdog.
  const watchdog = new Worker(path.join(__dirname, 'watchdog.js'), { workerData, env: {}, execArgv: [] })
  watchdog.unref()
  watchdog.on('message', (/** @type {{ count: number, serial: number }} */ { count, serial }) => {
    Atomics.store(heard, 0, serial)
    Atomics.notify(heard, 0)
    interrupt(count)
  })
  process.on('SIGINT', () => {}) // the watchdog hears of it too, even while this thread is busy
}

function furnish() {
  const display = (/** @type {unknown[]} */ ...values) => values.forEach((value) => publish(value, 'display'))
  Object.assign(globalThis, commonVariables(), { display })
  Object.defineProperty(globalThis, '_sublet', { value: Object.assign(importsFor(language), { inbox, reseed }) })
  names.allowDeclaring()
  output.writeDirectly(process.stdout)
  output.writeDirectly(process.stderr)
  names.keepURLForLibraries()
  session.connect()
  session.post('Runtime.evaluate', { expression: '_sublet.inbox' }, (_, { result }) => {
    inbox.objectId = result.objectId ?? ''
  })
  // A callback of any earlier cell may throw, and must not cost the context.
  process.on('uncaughtException', (error) => console.error('Uncaught', new Map(describeError(error)).get('traceback')))
}

furnish()
watchForInterrupts()
channel.receive(run)
