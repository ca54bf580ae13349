package api

import "time"

// A NodeState is where one server of a cluster stands.
type NodeState string

// The states of a node.
const (
	NodeUp       NodeState = "up"
	NodeDraining NodeState = "draining"
	NodeDown     NodeState = "down"
)

// A Node is one server of a cluster.
type Node struct {
	Name      string    `json:"name" jsonschema:"Its name."`
	State     NodeState `json:"state" jsonschema:"up, draining (it is about to stop, and takes no new work) or down."`
	Room      bool      `json:"room" jsonschema:"Whether it takes new work from the others."`
	Load      int       `json:"load" jsonschema:"Its live sandboxes and running jobs."`
	GVisor    bool      `json:"gvisor" jsonschema:"Whether it can run sandboxes under gVisor."`
	URL       string    `json:"url" jsonschema:"Where the other nodes reach it."`
	Version   string    `json:"version" jsonschema:"Its version of Sublet."`
	StartedAt time.Time `json:"started_at" jsonschema:"When it last joined."`
}

// InNode addresses a node.
type InNode struct {
	Name string `json:"name" arg:"required" max:"253" jsonschema:"The node's name."`
}
