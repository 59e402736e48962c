# The one call that a handler makes to queuequake. Outside a trial it does nothing.
require "net/http"

# Call this where the job's side effect is. If it raises, the job must fail.
def effect(key)
  sink = ENV["QUEUEQUAKE_SINK"]
  return unless sink

  escaped = URI.encode_www_form_component(key).gsub("+", "%20")
  Net::HTTP.post(URI("#{sink}/effect/#{escaped}"), "", "Content-Type" => "text/plain").value
end
