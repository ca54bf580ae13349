// A thread that passes interrupts on to the main one, and stops the code that keeps that from hearing them.
// It also has the main one reseed in a copy of the sandbox, however busy that is.
'use strict'

const inspector = require('node:inspector')
const net = require('node:net')
const readline = require('node:readline')
const { parentPort, workerData } = require('node:worker_threads')
const ending = require('./ending.js')

const INTERRUPTS = 5
const PATIENCE_MS = 100
// What runs may be an earlier cell's work, which should end its turn if it can.
const PATIENCE_WITH_OTHERS_MS = 1500

/** @type {import('./ending.js').Shared} */
const { heard, ended, running } = workerData
let serial = 0

/** @param {number} count */
async function interrupt(count) {
  serial++
  parentPort?.postMessage({ count, serial })
  const began = performance.now()
  for (let last = Atomics.load(heard, 0); last < serial; last = Atomics.load(heard, 0)) {
    if (Atomics.wait(heard, 0, last, PATIENCE_MS) !== 'timed-out') continue
    if (Atomics.load(running, 0) !== count && performance.now() - began < PATIENCE_WITH_OTHERS_MS) continue
    if (!ending.hold(ended, count)) return // what runs now is not this cell
    const session = new inspector.Session()
    session.connectToMainThread()
    await new Promise((resolve) => session.post('Runtime.terminateExecution', resolve))
    session.disconnect()
    ending.release(ended, count)
    parentPort?.postMessage({ count, serial }) // what was stopped may have been the handler of the first
  }
}

function reseed() {
  const session = new inspector.Session()
  session.connectToMainThread()
  session.post('Runtime.evaluate', { expression: '_sublet.reseed()' }, () => session.disconnect())
}

const input = new net.Socket({ fd: INTERRUPTS, readable: true, writable: false })
let queue = Promise.resolve()
readline.createInterface({ input }).on('line', (line) => {
  if (line === 'copied') reseed()
  else queue = queue.then(() => interrupt(Number(line)))
})
