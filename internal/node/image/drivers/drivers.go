// Package drivers has the programs that make an interpreter run cells. They need nothing but their language.
//
// A driver has four pipes to the guest:
//
// Descriptor 3 brings cells, each as words that end in a NUL: the cell's number, "true" if the sandbox masks any
// secret, the number of variables, each of those as NAME=VALUE, and the code. The next comes only after "done".
//
// Descriptor 4 takes frames, each a line with a name and a size, and then that many bytes:
//
//	begun                     the first: the cell can be interrupted now
//	text, html, png, ...      a format of the next result, by its name in the API
//	drawn                     the words in the next result's picture, which is withheld if they hold a secret
//	display, result           ends a result; the second is the value of the last expression
//	name, value, traceback    the parts of an error
//	error                     ends the error
//	note                      a sentence about what was left out
//	done                      the last, once all output has been written
//
// An interrupt is SIGINT, and also a line with the cell's number on descriptor 5, for a driver that cannot act on a
// signal while it is busy. Any other driver closes that.
//
// In a sandbox that can be copied, /dev/sublet-copies counts the copies. A driver reseeds its random numbers when that
// has changed. It looks before each cell, and when it gets SIGURG or the line "copied" on descriptor 5.
//
// Descriptor 6 brings a receipt for each "display": one byte, the lowest of the cell's number. A driver waits for it,
// so that what it prints next comes after the result. One with another number is left from an interrupted cell.
//
// The guest masks and limits all of it, so a driver neither escapes nor cuts anything.
package drivers

import "embed"

// Files are the drivers, as a sandbox sees them.
//
//go:embed driver.bash node/*.js node/package.json python/*.py python/sublet_cells/*.py
var Files embed.FS
