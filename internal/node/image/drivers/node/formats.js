// Turns values and errors into frames.
'use strict'

const util = require('node:util')
const { locate } = require('./transpile.js')
const { Array, Error, JSON, Object, String, Uint8Array } = globalThis

/** @typedef {import('./channel.js').Frame} Frame */

/** @type {[format: string, start: Buffer][]} */
const PICTURES = [
  ['png', Buffer.from([0x89, 0x50, 0x4e, 0x47])],
  ['jpeg', Buffer.from([0xff, 0xd8, 0xff])],
]
// Frames of the driver and of Node.js itself go, but not the brace with which the last may open an error's fields.
const FOREIGN_FRAME = new RegExp(`\\n +at .*(?:\\bnode:|${__dirname}|new Promise \\(<anonymous>).*?( \\{)?$`, 'gm')
// A shortened string could show the start of a secret, which would not be masked.
const WHOLE = { depth: 6, maxArrayLength: null, maxStringLength: null }

/**
 * @param {unknown} value
 * @returns {Frame[]}
 */
function formatsOf(value) {
  if (typeof value === 'string') return [['text', util.inspect(value, { ...WHOLE, breakLength: Infinity }).slice(1, -1)]]
  if (value instanceof Uint8Array) {
    const [format] = PICTURES.find(([, start]) => start.equals(value.subarray(0, start.length))) ?? []
    if (format) return [['text', `<${format} of ${value.length} bytes>`], [format, value]]
  }
  const json = toJSON(value)
  /** @type {Frame} */
  const text = ['text', util.inspect(value, WHOLE)]
  return json ? [text, ['json', json]] : [text]
}

/**
 * Returns a plain object or an array as JSON, if that can hold it.
 * @param {unknown} value
 */
function toJSON(value) {
  if (!value || (!Array.isArray(value) && Object.getPrototypeOf(value) !== Object.prototype)) return undefined
  try {
    return JSON.stringify(value, function (key, member) {
      if (this[key] instanceof Uint8Array) throw new Error('as numbers, the bytes of a secret would not be masked')
      return member
    })
  } catch {
    return undefined
  }
}

/**
 * @param {unknown} error
 * @returns {Frame[]}
 */
function describeError(error) {
  const isError = util.types.isNativeError(error) || error instanceof Error
  const name = isError ? String(error.name) : 'Error'
  const value = isError ? String(error.message) : typeof error === 'string' ? error : util.inspect(error, WHOLE)
  const trace = isError ? util.inspect(error, WHOLE) : `${name}: ${value}`
  const traceback = locate(trace.replace(FOREIGN_FRAME, '$1'))
  return [['name', name], ['value', value], ['traceback', traceback], ['error', '']]
}

module.exports = { describeError, formatsOf }
