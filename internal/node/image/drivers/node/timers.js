// Keeps track of a cell's timers. A promise cannot be cancelled, so an interrupt clears what would settle it.
'use strict'

const { syncBuiltinESMExports } = require('node:module')
const callbacks = require('node:timers')
const promises = require('node:timers/promises')

/** @type {Set<WeakRef<NodeJS.Timeout>> | undefined} Those of the cell that runs. */
let timers

for (const name of /** @type {const} */ (['setTimeout', 'setInterval'])) {
  const tracked = new Proxy(callbacks[name], {
    apply(start, self, parameters) {
      const timer = Reflect.apply(start, self, parameters)
      timers?.add(new WeakRef(timer))
      return timer
    },
  })
  Reflect.set(callbacks, name, tracked)
  Reflect.set(globalThis, name, tracked)
}

/** @type {{ interrupted: boolean }} */
let cell = { interrupted: false }

promises.setTimeout = new Proxy(promises.setTimeout, {
  async apply(sleep, self, parameters) {
    const owner = timers && cell
    const value = await Reflect.apply(sleep, self, parameters)
    return owner?.interrupted ? new Promise(() => {}) : value
  },
})
syncBuiltinESMExports()

function track() {
  timers = new Set()
  cell = { interrupted: false }
}

/** Lets the cell's timers outlive it. */
function keep() {
  timers = undefined
}

function clear() {
  cell.interrupted = true
  for (const reference of timers ?? []) {
    const timer = reference.deref()
    // One that keeps nothing alive is a library's own housekeeping.
    if (timer?.hasRef()) clearTimeout(timer)
  }
}

module.exports = { clear, keep, track }
