package port

import (
	"context"
	"crypto/hmac"
	"strconv"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
)

const uploadLifetime = time.Hour

// UploadKey returns a caller's key to upload one build context of its project, for an hour.
func (s *Service) UploadKey(caller project.Caller, contextKey string) string {
	return s.uploadKey(contextKey, time.Now().Add(uploadLifetime).Unix(), caller.TokenID)
}

func (s *Service) uploadKey(contextKey string, expires int64, issuer string) string {
	return s.sign(api.InPort{InSandbox: api.InSandbox{SandboxID: contextKey}, Port: upload}, expires, issuer)
}

// UploadHolder returns in whose name a key from [Service.UploadKey] acts.
func (s *Service) UploadHolder(ctx context.Context, contextKey, key string) (project.Caller, error) {
	seconds, rest, _ := strings.Cut(key, ".")
	issuer, _, _ := strings.Cut(rest, ".")
	expires, _ := strconv.ParseInt(seconds, 10, 64)
	if !hmac.Equal([]byte(key), []byte(s.uploadKey(contextKey, expires, issuer))) || time.Now().Unix() > expires {
		return project.Caller{}, api.Errorf(api.Unauthenticated,
			"the URL has expired, or is not signed for these files; start the build again")
	}
	return s.Projects.Impersonate(ctx, issuer)
}
