package guestapi

// An Account is a user of a sandbox.
type Account struct {
	Name string `json:"name"`
	Home string `json:"home"`
	UID  int    `json:"uid"`
	GID  int    `json:"gid"`
}
