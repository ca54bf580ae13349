package api

import "time"

// DashboardPath is where a server has its dashboard.
const DashboardPath = "/ui/"

// A DashboardLink signs one browser in to the dashboard.
type DashboardLink struct {
	Code      string    `json:"code" jsonschema:"Open /ui/#code=CODE on this server. It works once."`
	ExpiresAt time.Time `json:"expires_at" jsonschema:"When it stops working, if it has not been used."`
}
