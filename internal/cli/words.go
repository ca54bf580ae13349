package cli

// What the CLI knows of a server by heart, since it cannot import one on every system. A test holds the two equal.
const (
	defaultProject    = "default"
	masterKeyFile     = "master.key"
	secretNamePattern = `\w[\w.-]{0,63}/\w[\w.-]{0,127}`
	stillPulling      = "the image is still being pulled"
	offlineHint       = "It has no network, which may be why it failed. Pass network: true, or for a live sandbox call rent_set_network."
)
