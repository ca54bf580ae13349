// A promise cannot be cancelled. So the timers of a cell that is interrupted, which would settle it, never fire.
'use strict'

const { syncBuiltinESMExports } = require('node:module')
const callbacks = require('node:timers')
const promises = require('node:timers/promises')
const owners = require('./owners.js')
const { Promise, Proxy, Reflect } = globalThis

for (const name of /** @type {const} */ (['setTimeout', 'setInterval', 'setImmediate'])) {
  const guarded = new Proxy(callbacks[name], {
    apply(start, self, [callback, ...rest]) {
      const cell = owners.current()
      if (!cell || typeof callback !== 'function') return Reflect.apply(start, self, [callback, ...rest])
      const unlessInterrupted = (/** @type {unknown[]} */ ...values) => {
        // A timer that keeps nothing alive is a library's own housekeeping.
        const fires = !cell.interrupted || (name !== 'setImmediate' && !timer.hasRef())
        if (fires) owners.runAs(cell, () => Reflect.apply(callback, timer, values))
        else if (name === 'setInterval') callbacks.clearInterval(timer)
      }
      /** @type {NodeJS.Timeout} */
      const timer = Reflect.apply(start, self, [unlessInterrupted, ...rest])
      return timer
    },
  })
  Reflect.set(callbacks, name, guarded)
  Reflect.set(globalThis, name, guarded)
}

for (const name of /** @type {const} */ (['setTimeout', 'setImmediate'])) {
  const guarded = new Proxy(promises[name], {
    async apply(sleep, self, parameters) {
      const cell = owners.current()
      const value = await Reflect.apply(sleep, self, parameters)
      return cell?.interrupted ? new Promise(() => {}) : value
    },
  })
  Reflect.set(promises, name, guarded)
}
syncBuiltinESMExports()
