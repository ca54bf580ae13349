// Turns a cell into a script, and maps places in that script back to the cell.
'use strict'

const { spawnSync } = require('node:child_process')
const { SourceMap } = require('node:module')
const path = require('node:path')
const { Error, JSON, Map, Object, SyntaxError } = globalThis

const TRANSPILER = path.join(__dirname, '..', '..', 'transpile')

/** @typedef {import('node:module').SourceMapPayload} Payload */
/** @type {Map<string, Payload>} By the name of the cell. */
const maps = new Map()

/**
 * @param {string} code
 * @param {string} name
 * @param {string} language
 */
function transpile(code, name, language) {
  const run = spawnSync(TRANSPILER, [language, name], { input: code, encoding: 'utf8', maxBuffer: Infinity, env: {} })
  if (run.status !== 0) throw run.error ?? new Error(`the cell cannot be compiled: ${run.signal ?? run.stderr}`)
  /** @type {{ script: string, has_value: boolean, map: Payload, error?: string, excerpt: string }} */
  const { script, has_value: hasValue, map, error, excerpt } = JSON.parse(run.stdout)
  // Without a frame, the stack would be shown in brackets.
  if (error) throw Object.assign(new SyntaxError(error), { stack: `${excerpt}SyntaxError: ${error}\n    at node:` })
  maps.set(name, map)
  return { script, hasValue }
}

/**
 * Makes the places in a stack trace those of the cells as they were written.
 * @param {string} trace
 */
function locate(trace) {
  return trace.replace(/(?<=at (?:.* \(|async )?)(<cell-\d+>):(\d+):(\d+)/g, (place, name, line, column) => {
    const map = maps.get(name)
    /** @type {Partial<import('node:module').SourceMapping>} */
    const { originalLine, originalColumn } = map ? new SourceMap(map).findEntry(line - 1, column - 1) : {}
    return originalLine === undefined ? place : `${name}:${originalLine + 1}:${(originalColumn ?? 0) + 1}`
  })
}

module.exports = { locate, transpile }
