package guestapi

// TrustFolder is a tmpfs for the lists of authorities that the guest makes. So they are in no layer or snapshot.
const TrustFolder = OwnFolder + "/trust"

// Trust says how much a sandbox depends on the relay's authority.
type Trust struct {
	// Intercepted says that the relay answers for some hosts, so that every program must trust it. It is never undone.
	Intercepted bool `json:"intercepted,omitempty"`
}

// SystemBundles are where distributions keep the authorities that programs trust.
var SystemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
}

// BundleVariables each name a file that takes the place of a program's usual authorities.
var BundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "HTTPLIB2_CA_CERTS",
	"AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
	"CARGO_HTTP_CAINFO", "HEX_CACERTS_PATH", "NIX_SSL_CERT_FILE", "PERL_LWP_SSL_CA_FILE",
}

// ExtraVariables each name a file that a program trusts beside its usual authorities.
var ExtraVariables = []string{"NODE_EXTRA_CA_CERTS", "DENO_CERT"}

// TrustDefaults returns the variables that point programs to a bundle, or else to the relay's authority.
func TrustDefaults(bundle string) map[string]string {
	variables := map[string]string{}
	for _, name := range BundleVariables {
		variables[name] = bundle
	}
	for _, name := range ExtraVariables {
		variables[name] = AuthorityPath
	}
	return variables
}
