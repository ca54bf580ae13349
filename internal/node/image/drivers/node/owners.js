// Follows which cell has started the code that runs now, through promises.
// AsyncLocalStorage would do that too, but with it Node.js aborts when an interrupt stops a promise's callback.
'use strict'

const { promiseHooks } = require('node:v8')

/** @typedef {{ count: number, interrupted: boolean }} Owner */
/** @type {Owner | undefined} */
let owner
/** @type {WeakMap<Promise<unknown>, Owner>} */
const ofPromise = new WeakMap()

/** The owner's number, or 0, for the watchdog. */
const running = new Int32Array(new SharedArrayBuffer(4))

/** @param {Owner | undefined} cell */
function become(cell) {
  owner = cell
  running[0] = cell?.count ?? 0
}

promiseHooks.createHook({
  init: (promise) => owner && ofPromise.set(promise, owner),
  before: (promise) => become(ofPromise.get(promise)),
  after: () => become(undefined),
})

/**
 * @template T
 * @param {Owner} cell
 * @param {() => T} code
 */
function runAs(cell, code) {
  become(cell)
  try {
    return code()
  } finally {
    become(undefined)
  }
}

/** What an interrupted cell has left behind, such as a server, belongs to none. */
function current() {
  return owner?.interrupted ? undefined : owner
}

module.exports = { current, runAs, running }
