// Follows which cell has started the code that runs now, through promises.
// AsyncLocalStorage would do that too, but with it Node.js aborts when an interrupt stops a promise's callback.
'use strict'

const { promiseHooks } = require('node:v8')

/** @typedef {{ interrupted: boolean }} Owner */
/** @type {Owner | undefined} */
let owner
/** @type {WeakMap<Promise<unknown>, Owner>} */
const ofPromise = new WeakMap()

promiseHooks.createHook({
  init: (promise) => owner && ofPromise.set(promise, owner),
  before: (promise) => (owner = ofPromise.get(promise)),
  after: () => (owner = undefined),
})

/**
 * @template T
 * @param {Owner} cell
 * @param {() => T} code
 */
function runAs(cell, code) {
  owner = cell
  try {
    return code()
  } finally {
    owner = undefined
  }
}

/** What an interrupted cell has left behind, such as a server, belongs to none. */
function current() {
  return owner?.interrupted ? undefined : owner
}

module.exports = { current, runAs }
