package v1alpha1

// NodeCall is an HTTP request to a node's own InternalIP, and what the answer must be. No redirect is followed.
type NodeCall struct {
	// Scheme is HTTP, the default, or HTTPS. As with a kubelet's probes, the certificate is not verified.
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:Pattern=`^ *[Hh][Tt][Tt][Pp][Ss]? *$`
	Scheme string `json:"scheme,omitempty"`
	// Port is the port to call on the node.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port"`
	// Path may end in a query. The default is /.
	// +kubebuilder:validation:MaxLength=256
	Path string `json:"path,omitempty"`
	// StatusCodes are the HTTP status codes that count as success. The default is
	// any from 200 to 299.
	// +kubebuilder:validation:MaxItems=20
	// +kubebuilder:validation:items:Minimum=200
	// +kubebuilder:validation:items:Maximum=599
	StatusCodes []int32 `json:"statusCodes,omitempty"`
	// BodyPattern, if set, is a regular expression (RE2) that must match in the body. Only the first 64 KiB are read.
	// +kubebuilder:validation:MaxLength=256
	BodyPattern string `json:"bodyPattern,omitempty"`
	// TimeoutSeconds limits each attempt. The default is 10.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=60
	TimeoutSeconds int32 `json:"timeoutSeconds,omitempty"`
}

// PreTerminationCall tells something on a node that its instance is about to be terminated.
type PreTerminationCall struct {
	NodeCall `json:",inline"`
	// WaitFor is an optional GET that must also pass, after the call itself has.
	// Use it for work that continues after the call has been answered.
	WaitFor *NodeCall `json:"waitFor,omitempty"`
}

// NodeAnswer is the last answer to a NodeCall.
type NodeAnswer struct {
	// Request is the method and the URL.
	Request string `json:"request"`
	// Passed means that the answer was as the spec requires.
	Passed bool `json:"passed"`
	// Answer is the status and the start of the body, or why there was none.
	Answer string `json:"answer"`
}
