package api

import "time"

// A GrantName names something that a project may be allowed to do.
type GrantName string

// The grants.
const (
	GrantRent    GrantName = "sandbox.rent"
	GrantRun     GrantName = "executor.run"
	GrantSecrets GrantName = "secrets.use"
	GrantEgress  GrantName = "network.egress"
)

// A Period is a stretch of the UTC calendar after which a grant's uses renew.
type Period string

// The periods.
const (
	PeriodTotal Period = "total"
	PeriodHour  Period = "hour"
	PeriodDay   Period = "day"
	PeriodMonth Period = "month"
)

// A Grant allows a project something, perhaps a limited number of times.
type Grant struct {
	Grant     GrantName  `json:"grant" jsonschema:"sandbox.rent, executor.run, secrets.use or network.egress."`
	Limit     *int       `json:"limit" jsonschema:"Uses in each period. Null if unlimited."`
	Remaining *int       `json:"remaining" jsonschema:"Uses that are left in this period. Null if unlimited."`
	Period    Period     `json:"period" jsonschema:"total, hour, day or month."`
	RenewsAt  *time.Time `json:"renews_at,omitempty" jsonschema:"When the count starts again."`
	Secrets   []string   `json:"secrets,omitzero" jsonschema:"For secrets.use, the patterns of the secrets that it covers. Absent if it covers all."`
	ExpiresAt *time.Time `json:"expires_at,omitempty" jsonschema:"When it ends."`
	Expired   bool       `json:"expired,omitempty" jsonschema:"Whether it has ended."`
}

// InGrant addresses a grant.
type InGrant struct {
	InProject
	Grant GrantName `json:"grant" arg:"required" enum:"sandbox.rent,executor.run,secrets.use,network.egress" jsonschema:"The grant."`
}

// SetGrantRequest gives a grant, or changes the terms that it names.
type SetGrantRequest struct {
	InGrant
	Limit     *int      `json:"limit,omitempty" min:"0" max:"1000000000" jsonschema:"Uses in each period. Default: as it is, at first unlimited."`
	Period    Period    `json:"period,omitempty" enum:"total,hour,day,month" jsonschema:"The stretch of the UTC calendar after which the count starts again. Default: as it is, at first total."`
	Secrets   []string  `json:"secrets,omitzero" arg:"empty" max:"256" entry:"200" jsonschema:"For secrets.use, patterns such as github/* of the secrets that it covers. An empty list covers none, and * all. Default: as it is, at first all."`
	ExpiresAt time.Time `json:"expires_at,omitzero" max:"64" jsonschema:"When it ends, in RFC 3339. Default: as it is, at first never."`
	Reset     bool      `json:"reset,omitempty" default:"false" jsonschema:"Start the count again now. Otherwise it is kept, unless the period changes."`
	Clear     bool      `json:"clear,omitempty" default:"false" jsonschema:"Lift the terms that this call leaves out."`
}
