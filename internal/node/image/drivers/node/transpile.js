// Turns a cell into a script whose names outlast it, and maps places in that script back to the cell.
'use strict'

const { spawnSync } = require('node:child_process')
const Module = require('node:module')
const path = require('node:path')

const TRANSPILER = path.join(__dirname, '..', '..', 'transpile')

// The transpiler prints each statement in one way, and starts a line with each of the top level.
const STATEMENT = /^[^\s)\]};]/gm
const IMPORT = /import (?:([^"]*?) from )?(".*?")(?: with (\{.*?\}))?;/y
const EXPORT = /export (?:default |(?:\{[^}]*\}|\*.*?)(?: from ".*?")?;)?/y
const DECLARATION = /(?:const|let) /y
const NO_VALUE = /(?:var|const|let|using|import(?![(.])|export|(?:async )?function|class|if|for|while|do|try|switch)\b|\{/y
// The transpiler drops this statement, with which people hide a result.
const UNDEFINED = /[;}\n]\s*(?:undefined|void 0);?$/

/** @type {Map<string, Module.SourceMap>} By the name of the cell. */
const maps = new Map()

/**
 * @param {string} code
 * @param {string} name
 * @param {string} language
 */
function transpile(code, name, language) {
  const run = spawnSync(TRANSPILER, [language, name], { input: code, encoding: 'utf8', maxBuffer: Infinity, env: {} })
  if (run.status !== 0) throw run.error ?? new Error(`the cell cannot be compiled: ${run.signal ?? run.stderr.slice(0, 200)}`)
  /** @type {{ code: string, map: Module.SourceMapPayload, error?: string, excerpt?: string }} */
  const output = JSON.parse(run.stdout)
  if (output.error) {
    throw Object.assign(new SyntaxError(output.error), { stack: `${output.excerpt}SyntaxError: ${output.error}\n    at node:` })
  }
  const map = new Module.SourceMap(output.map)
  maps.set(name, map)
  const { script, endsInExpression } = rewrite(output.code, codeTester(output.code, map))
  return { script, endsInExpression: endsInExpression && !UNDEFINED.test(code.trimEnd().slice(-64)) }
}

/**
 * Returns a test of whether a token starts at an index, and not a part of a string or a comment.
 * @param {string} code
 * @param {Module.SourceMap} map
 * @returns {(index: number) => boolean} The indexes must not fall from call to call.
 */
function codeTester(code, map) {
  let line = 0
  let lineStart = 0
  /** @type {(line: number, column: number) => Partial<Module.SourceMapping>} */
  const entryAt = (line, column) => map.findEntry(line, column)
  return (index) => {
    for (let end = code.indexOf('\n', lineStart); end >= 0 && end < index; end = code.indexOf('\n', lineStart)) {
      line++
      lineStart = end + 1
    }
    const column = index - lineStart
    const entry = entryAt(line, column)
    // A line within a template only repeats the last mapping.
    const before = column === 0 && line > 0 ? entryAt(line - 1, code.length) : {}
    const repeats = entry.originalLine === before.originalLine && entry.originalColumn === before.originalColumn
    return entry.generatedLine === line && entry.generatedColumn === column && !repeats
  }
}

/**
 * Makes variables of constants, so that a cell can be run again, and calls of imports. Each line stays where it is.
 * @param {string} code
 * @param {(index: number) => boolean} isCode
 */
function rewrite(code, isCode) {
  let script = ''
  let done = 0
  let endsInExpression = false
  /** @type {(pattern: RegExp, replacement: (match: RegExpExecArray) => string) => void} */
  const replace = (pattern, replacement) => {
    pattern.lastIndex = done
    const match = pattern.exec(code)
    if (!match) return
    script += replacement(match).padEnd(match[0].includes('\n') ? 0 : match[0].length) + match[0].replace(/[^\n]/g, '')
    done += match[0].length
  }
  for (const { index, 0: found } of code.matchAll(new RegExp(`\\bimport\\(|${STATEMENT.source}`, 'gm'))) {
    // The map lacks a statement that starts with a bracket or a string.
    const isUnmapped = '("'.includes(found) && /(?:^|[;}]\n)$/.test(code.slice(Math.max(index - 2, 0), index))
    if (index < done || !(isUnmapped || isCode(index))) continue
    script += code.slice(done, index)
    done = index
    if (index === 0 || code[index - 1] === '\n') {
      NO_VALUE.lastIndex = index
      endsInExpression = !NO_VALUE.test(code)
    }
    if (found === 'import(') {
      replace(/import/y, () => '_sublet.load')
      continue
    }
    replace(IMPORT, ([, names, from, attributes]) => importAsCall(names, from, attributes))
    if (done === index) replace(EXPORT, () => '')
    replace(DECLARATION, () => 'var ')
  }
  return { script: script + code.slice(done), endsInExpression }
}

/**
 * @param {string | undefined} names Such as `a, { b as c }` or `* as d`.
 * @param {string} from
 * @param {string | undefined} attributes
 */
function importAsCall(names, from, attributes) {
  const call = `await _sublet.load(${from}${attributes ? `, { with: ${attributes} }` : ''})`
  const [, first, namespace, list] = /^([^\s,{*]+)?[\s,]*(?:\* as (\S+)|(\{[^]*\}))?$/.exec(names ?? '') ?? []
  const patterns = [first && `{ default: ${first} }`, namespace, list?.replaceAll(' as ', ': ').replaceAll('\n', '')]
  return `var ${patterns.flatMap((pattern) => (pattern ? `${pattern} = ${call}` : [])).join(', ') || `{} = ${call}`};`
}

/**
 * Is import(), as a file in the working folder would have it.
 * @param {string} specifier
 * @param {object} [options]
 * @returns {Promise<unknown>}
 */
function load(specifier, options) {
  const file = path.join(process.cwd(), 'cell.js')
  const importer = new Module(file)
  Reflect.get(importer, '_compile').call(importer, 'module.exports = (name, options) => import(name, options)', file)
  return importer.exports(specifier, options)
}

/**
 * Makes the places in a stack trace those of the cells as they were written.
 * @param {string} trace
 */
function locate(trace) {
  return trace.replace(/(?<=at (?:.* \(|async )?)(<cell-\d+>):(\d+):(\d+)/g, (place, name, line, column) => {
    /** @type {Partial<Module.SourceMapping>} */
    const { originalLine, originalColumn } = maps.get(name)?.findEntry(line - 1, column - 1) ?? {}
    return originalLine === undefined ? place : `${name}:${originalLine + 1}:${(originalColumn ?? 0) + 1}`
  })
}

module.exports = { load, locate, transpile }
