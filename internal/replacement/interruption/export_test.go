package interruption

// EventType and EventKinds let a test hold the CloudFormation template against the parser.
type EventType = eventType

var EventKinds = eventKinds
