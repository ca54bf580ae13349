package e2b

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"hash/maphash"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/cluster"
)

// misses paces the senders of wrong signatures, since anyone can be one and each costs a search. Addresses share a fixed number of allowances.
type misses struct {
	seed       maphash.Seed
	allowances [256]*rate.Limiter
}

func newMisses() *misses {
	m := &misses{seed: maphash.MakeSeed()}
	for i := range m.allowances {
		m.allowances[i] = rate.NewLimiter(10, 100)
	}
	return m
}

func (m *misses) of(address string) *rate.Limiter {
	host, _, _ := net.SplitHostPort(address)
	return m.allowances[maphash.String(m.seed, host)%uint64(len(m.allowances))]
}

// signedFiles serves the URLs that the SDK signs with a sandbox's access token, for someone who has none.
func (s *server) signedFiles(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("signature") {
			next.ServeHTTP(w, r)
			return
		}
		// The signature is all of the request's authority, so any page may send it.
		if !cluster.Forwarded(r.Context()) { // or its first node has said so
			w.Header().Set("Access-Control-Allow-Origin", "*")
		}
		switch r.Method {
		case http.MethodGet, http.MethodHead:
			s.checkSignature(w, r, "read", download)
		case http.MethodPost:
			s.checkSignature(w, r, "write", upload)
		case http.MethodOptions:
			w.Header().Set("Access-Control-Allow-Headers", "*")
			w.WriteHeader(http.StatusNoContent)
		default:
			writeFailure(w, &failure{Code: http.StatusMethodNotAllowed, Message: "a signed URL takes GET or POST"})
		}
	})
}

func (s *server) checkSignature(w http.ResponseWriter, r *http.Request, operation string, serve http.HandlerFunc) {
	query := r.URL.Query()
	before, after := query.Get("path")+":"+operation+":"+query.Get("username")+":", ""
	if text := query.Get("signature_expiration"); text != "" {
		if expires, err := strconv.ParseInt(text, 10, 64); err != nil || len(text) > 20 || time.Now().Unix() > expires {
			writeFailure(w, &failure{Code: http.StatusUnauthorized, Message: "signature is already expired"})
			return
		}
		after = ":" + text
	}
	// With a colon in the user, the same signature would cover another path.
	if len(before) > 8192 || strings.Contains(query.Get("username"), ":") {
		writeFailure(w, &failure{Code: http.StatusBadRequest, Message: "path is too long, or username is not the name of an account"})
		return
	}
	allowance := s.misses.of(r.RemoteAddr)
	if allowance.Tokens() < 1 {
		writeFailure(w, &failure{Code: http.StatusTooManyRequests, Message: "too many wrong signatures have come from this address; try again", retryAfter: 1})
		return
	}
	caller, id, err := s.Ports.FindHolder(r.Context(), func(key string) bool {
		sum := sha256.Sum256([]byte(before + key + after))
		return subtle.ConstantTimeCompare([]byte(query.Get("signature")), []byte("v1_"+base64.RawStdEncoding.EncodeToString(sum[:]))) == 1
	})
	if err != nil {
		allowance.Reserve()
	}
	r.Header.Del("Authorization") // the user is the one that was signed for
	s.admit(w, r, caller, api.InSandbox{SandboxID: id}, err, serve)
}
