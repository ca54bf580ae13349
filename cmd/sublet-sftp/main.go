// Sublet-sftp serves SFTP in a sandbox. It is never installed: scripts/build embeds it in sublet.
package main

import "github.com/sublet-sh/sublet/internal/sftpserver"

func main() {
	sftpserver.Main()
}
