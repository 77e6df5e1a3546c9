package cloud_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/berth-k8s/berth/internal/cloud"
)

// The simulator's tests lend their own HTTP client. This one has the SDK's, as the controller does.
func TestALongPollOutlastsTheDeadlineOfOtherCalls(t *testing.T) {
	const deadline = 20 * time.Millisecond
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(10 * deadline)
		_, _ = io.WriteString(w, "{}") // The client reports a failure.
	}))
	defer server.Close()
	isolate(t)
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	c := must(cloud.New(t.Context(), cloud.Options{Region: "us-west-2", CallTimeout: deadline}))
	queue := server.URL + "/111122223333/berth"
	if _, err := c.Receive(t.Context(), queue, time.Minute); err != nil {
		t.Errorf("the long poll: %v", err)
	}
	if _, err := c.Queue(t.Context(), queue); err == nil {
		t.Error("another call has outlasted its deadline")
	}
}
