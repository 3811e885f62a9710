"""Decides whether a server is right, and whether it is slower than the last release.

run                    the way in
schedule, examiner     what to measure next; taking that measurement
side, evidence         what is known about each image; what that amounts to
accuracy, speed, noise the statistics
probes, logprobs, gsm8k, load, prompts
                       the measurements
server, dialect, client, wire
                       talking to a server
verdict, measurement, report
                       what other jobs read. These import no numerical or HTTP library
"""
