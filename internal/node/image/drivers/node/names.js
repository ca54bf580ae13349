// A cell's names are globals. This keeps the ones that scripts like to declare from clashing with those of Node.js.
'use strict'

const { Error, Object } = globalThis

/** These have only a getter, so declaring them would do nothing. */
function allowDeclaring() {
  for (const name of ['crypto', 'navigator']) {
    if (!Object.getOwnPropertyDescriptor(globalThis, name)?.get) continue
    Object.defineProperty(globalThis, name, {
      set: (value) => Object.defineProperty(globalThis, name, { value, writable: true }),
    })
  }
}

/** After `const URL = '...'`, fetch and other libraries still need the class. */
function keepURLForLibraries() {
  const original = URL
  /** @type {unknown} */
  let declared = original
  const get = () => (typeof declared === 'function' || isCalledByCell(get) ? declared : original)
  Object.defineProperty(globalThis, 'URL', { get, set: (value) => (declared = value) })
}

/** @param {() => unknown} callee */
function isCalledByCell(callee) {
  const trace = { stack: '' }
  Error.captureStackTrace(trace, callee)
  return /^.*\n.*<cell-\d+>:/.test(trace.stack)
}

module.exports = { allowDeclaring, keepURLForLibraries }
