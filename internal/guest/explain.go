package guest

import (
	"errors"
	"syscall"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/archive"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

var errTooManyFiles = api.Errorf(api.QuotaExceeded,
	"the sandbox has too many processes or open files; kill some and try again")

// explain turns the failure of a call into a message for the caller. It leaves
// out the caller's path, as it does every argument's value.
func explain(err error) *api.Error {
	if explained, ok := errors.AsType[*api.Error](err); ok {
		return explained
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return explainErrno("path", errno)
	}
	if errors.Is(err, archive.ErrInvalid) {
		return api.Errorf(api.InvalidArgument, "the body is %.1024v; send an uncompressed tar with relative names", err)
	}
	return api.Errorf(api.Conflict, "%.1024v; try again", err)
}

func explainErrno(subject string, errno syscall.Errno) *api.Error {
	switch errno {
	case syscall.ENOENT:
		return api.Errorf(api.NotFound, "%s does not exist; a relative path starts at /work", subject)
	case syscall.EACCES, syscall.EPERM:
		return api.Errorf(api.PermissionDenied,
			"%s is not open to this user; change its permissions, or pass another user", subject)
	case syscall.EROFS:
		return api.Errorf(api.PermissionDenied,
			"%s is read-only, as a workspace, a checkout's git settings and the system folders can be; "+
				"write to /tmp or the home folder",
			subject)
	case syscall.ENOTDIR:
		return api.Errorf(api.InvalidArgument, "%s leads through a file where a folder should be", subject)
	case syscall.ELOOP:
		return api.Errorf(api.InvalidArgument, "%s leads through a loop of links or a link in /proc", subject)
	case syscall.EEXIST, syscall.EISDIR, syscall.ENOTEMPTY:
		return api.Errorf(api.Conflict, "%s is taken by a different kind of file; remove that first", subject)
	case syscall.ETXTBSY:
		return api.Errorf(api.Conflict, "%s is a program that is running; kill it first", subject)
	case syscall.ENOSPC, syscall.EDQUOT:
		return api.Errorf(api.QuotaExceeded,
			guestapi.DiskFull+", at the sandbox's disk_mb or the machine's; delete files and try again")
	case syscall.EMFILE, syscall.ENFILE, syscall.EAGAIN, syscall.ENOMEM:
		return errTooManyFiles
	default:
		return api.Errorf(api.InvalidArgument, "%s cannot be used: %v", subject, errno)
	}
}
