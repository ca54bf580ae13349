// Package inside takes over a binary that is started within a sandbox. It does so while packages are
// still being initialised, which spares every sandbox the set-up of SQLite, HTTP and the server's own packages.
package inside
