package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// newSelfSignedSite returns the URL of a site that says "own", and the certificate that no server knows.
func newSelfSignedSite(t *testing.T) (url, certificate string) {
	t.Helper()
	name, key := newName(publicAddress), must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	encoded := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))(t)
	listener, port := listenOnInternet(t)
	settings := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{encoded}, PrivateKey: key}}}
	web := &http.Server{Handler: saying("own"), ErrorLog: log.New(io.Discard, "", 0), TLSConfig: settings}
	t.Cleanup(func() { web.Close() })
	go func() { _ = web.ServeTLS(listener, "", "") }()
	return "https://" + name + ":" + port, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: encoded}))
}

// javaFetch prints the answer of each URL, and then how many authorities Java trusts.
const javaFetch = `import java.net.*; import javax.net.ssl.*;
public class Fetch { public static void main(String[] urls) throws Exception {
	for (String url : urls) {
		URLConnection c = URI.create(url).toURL().openConnection();
		c.setRequestProperty("X-Key", System.getenv("S"));
		System.out.println(new String(c.getInputStream().readAllBytes()));
	}
	TrustManagerFactory f = TrustManagerFactory.getInstance("PKIX");
	f.init((java.security.KeyStore) null);
	System.out.println(((X509TrustManager) f.getTrustManagers()[0]).getAcceptedIssuers().length > 50);
} }`

func TestJavaTrustsTheRelayAndItsOwnAuthorities(t *testing.T) {
	needWorld(t)
	testenv.NeedPrograms(t, "java", "javac", "keytool")
	s, value := oneProject(t, allGrants...), newValue()
	s.allow(t, "*")
	web := newSite(t, "https", knowing(&value))
	own, certificate := newSelfSignedSite(t)
	env := s.confined(t, "a/b", value, web.name)
	env["PROGRAM"], env["CERTIFICATE"] = javaFetch, certificate
	b := s.online(t, env)
	b.sh(t, `echo "$PROGRAM" >Fetch.java; echo "$CERTIFICATE" >own.pem; javac -J-XX:TieredStopAtLevel=1 Fetch.java`)
	const add = "keytool -importcert -noprompt -storepass changeit -file own.pem "
	equal(t, "with an authority that was added to cacerts", b.sh(t, "sudo "+add+"-cacerts >&2; "+
		"java -Djavax.net.ssl.trustStorePassword=changeit Fetch "+web.url+" "+own), "known\nown\ntrue\n")

	b.sh(t, add+"-keystore own.jks -storetype JKS")
	got := must(s.Exec(t.Context(), api.ExecRequest{InSandbox: b.InSandbox, Command: api.Command{
		Cmd: "java Fetch " + web.url + " " + own,
		Env: map[string]string{"JAVA_TOOL_OPTIONS": "-Djavax.net.ssl.trustStore=own.jks"},
	}}))(t)
	equal(t, "with a store of its own: "+got.Stderr, got.Stdout, "known\nown\nfalse\n")
}

func TestAuthorityThatASandboxAddsIsTrustedBesideTheRelays(t *testing.T) {
	needWorld(t)
	testenv.NeedPrograms(t, "wget", "update-ca-certificates")
	s, value := oneProject(t, allGrants...), newValue()
	s.allow(t, "*")
	web := newSite(t, "https", knowing(&value))
	own, certificate := newSelfSignedSite(t)
	env := s.confined(t, "a/b", value, web.name)
	env["CERTIFICATE"] = certificate
	b := s.online(t, env)
	wget := `wget -qO- --header "X-Key: $S" ` + web.url + " " + own + "; echo; "
	const update = `echo "$CERTIFICATE" | sudo tee /usr/local/share/ca-certificates/own.crt >&2
		sudo update-ca-certificates --hooksdir /none >&2; `
	// With no folder of authorities, curl has only the file that its variable names.
	equal(t, "before and after", b.sh(t, wget+update+wget+"curl -sS --capath /none "+own), "known\nknownown\nown")
	later, laterCertificate := newSelfSignedSite(t)
	equal(t, "within one command of root's", b.shAs(t, "root",
		"echo '"+laterCertificate+"' >/usr/local/share/ca-certificates/later.crt; "+
			"update-ca-certificates --hooksdir /none >&2; wget -qO- "+later+"; curl -sS "+later), "ownown")
	b.eachClient(t, web.url, "known")
	for _, name := range []string{"AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "CARGO_HTTP_CAINFO"} {
		curl := `curl -sS --capath /none -H "X-Key: $S" --cacert $` + name
		equal(t, name, b.sh(t, curl+" "+web.url+" "+own), "knownown")
	}
}

func TestVariablesThatNameAFolderOrAPrivateFile(t *testing.T) {
	needWorld(t)
	testenv.NeedPrograms(t, "wget")
	s, value := oneProject(t, allGrants...), newValue()
	s.allow(t, "*")
	web := newSite(t, "https", knowing(&value))
	own, certificate := newSelfSignedSite(t)
	env := s.confined(t, "a/b", value, web.name)
	env["CERTIFICATE"], env["REQUESTS_CA_BUNDLE"] = certificate, "/work/authorities/"
	b := s.online(t, env)
	b.sh(t, `mkdir authorities; echo "$CERTIFICATE" >own.pem; ln -s ../own.pem authorities/0123abcd.0`)
	curl := `curl -sS --capath /none -H "X-Key: $S" --cacert $REQUESTS_CA_BUNDLE `
	equal(t, "with a folder of authorities", b.sh(t, curl+web.url+" "+own), "knownown")

	b.shAs(t, "root", `echo "header = X-Key: $S" >/etc/wgetrc; chmod 600 /etc/wgetrc`)
	equal(t, "with root's settings", b.shAs(t, "root", "wget -qO- "+web.url), "known")
	equal(t, "the copies that user can read", b.sh(t, "grep -ls X-Key /.sublet/trust/*; true"), "")
}

func TestImageKeepsItsOwnAuthorities(t *testing.T) {
	needWorld(t)
	eachImageProject(t, func(t *testing.T, s *server) {
		value := newValue()
		s.allow(t, "*")
		web := newSite(t, "https", knowing(&value))
		inSystem, systemCertificate := newSelfSignedSite(t)
		inVariable, variableCertificate := newSelfSignedSite(t)
		inJava, _ := pem.Decode([]byte(variableCertificate))
		files := layerOf(t,
			fileEntry("bin/fetch", string(must(os.ReadFile(must(fetchProgram())(t)))(t))),
			fileEntry("etc/ssl/cert.pem", systemCertificate),
			fileEntry("opt/java/lib/security/cacerts", "\xfe\xed\xfe\xed"+string(inJava.Bytes)),
			fileEntry("opt/own.pem", strings.ReplaceAll(variableCertificate, "\n", "\r\n")))
		env := []string{"SSL_CERT_FILE=/opt/own.pem", "JAVA_HOME=/opt/java", "JAVA_TOOL_OPTIONS=-Xss1m"}
		image := newDepot(t).push(t, "own", imageOf(t, env, busybox(t), files))
		must(s.pull(t, image))(t)

		plain := s.rent(t, api.CreateSandboxRequest{Image: image, Reach: withNetwork})
		equal(t, "with no placeholder", plain.sh(t, "echo $SSL_CERT_FILE; fetch "+inVariable), "/opt/own.pem\nown")

		placeholder := s.confined(t, "a/b", value, web.name)
		b := s.rent(t, api.CreateSandboxRequest{Image: image, Reach: withNetwork, Env: placeholder})
		equal(t, "by the image's variable", b.sh(t, "fetch "+web.url+"; fetch "+inVariable), "knownown")
		equal(t, "by a default", b.sh(t, "export SSL_CERT_FILE=$CURL_CA_BUNDLE; "+
			"fetch "+web.url+"; fetch "+inVariable+"; fetch "+inSystem), "knownownown")
		store := b.sh(t, `xxd -p "${JAVA_TOOL_OPTIONS#-Xss1m -Djavax.net.ssl.trustStore=}" | tr -d '\n'`)
		contains(t, store, hex.EncodeToString(inJava.Bytes))
		contains(t, store, hex.EncodeToString([]byte("Sublet relay")))

		const search = "find / /tmp /work /home/user /.sublet -xdev -type f | sort -u | " +
			"xargs grep -lF $(tail -n 3 /.sublet/ca.pem | head -n 1) | cut -d/ -f2 | uniq"
		equal(t, "the top folders that have the relay's authority", b.shAs(t, "root", search), ".sublet\n")
	})
}
