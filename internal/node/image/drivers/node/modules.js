// Gives cells what a module in the working folder would have, of either kind.
'use strict'

const Module = require('node:module')
const path = require('node:path')
const process = require('node:process')
const { pathToFileURL } = require('node:url')
const { Object, Proxy, Reflect, String, SyntaxError } = globalThis

const cellFile = () => path.join(process.cwd(), 'cell.js')

/**
 * What the transpiler puts in place of imports.
 * @param {string} language
 */
const importsFor = (language) => ({
  /**
   * @param {string} specifier
   * @param {object} [options]
   * @returns {Promise<object>}
   */
  load(specifier, options) {
    const importer = new Module(cellFile())
    const source = 'module.exports = (specifier, options) => import(specifier, options)'
    Reflect.get(importer, '_compile').call(importer, source, cellFile())
    return importer.exports(specifier, options)
  },

  /**
   * @param {object} namespace
   * @param {string} specifier
   */
  exportsOf(namespace, specifier) {
    if (language === 'typescript') return namespace // a name that is missing may be a type's
    return new Proxy(namespace, {
      get(_, name) {
        if (name in namespace) return Reflect.get(namespace, name)
        throw new SyntaxError(`The module '${specifier}' has no export named '${String(name)}'`)
      },
    })
  },

  get meta() {
    return { url: pathToFileURL(cellFile()).href, filename: cellFile(), dirname: process.cwd() }
  },
})

/** Returns the variables of a CommonJS module that is the main one. */
function commonVariables() {
  const main = new Module(cellFile())
  const require = (/** @type {string} */ id) => Module.createRequire(cellFile())(id)
  Object.assign(require, Module.createRequire(cellFile()), { main })
  return { require, module: main, exports: main.exports, __filename: cellFile(), __dirname: process.cwd() }
}

module.exports = { commonVariables, importsFor }
