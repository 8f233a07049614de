"""The language in which an ATB operation states which calls it accepts.

Start with `statements.Rules`. `parameters` has its statements about parameters, and `shapes` its shape patterns. The
rules read a `row.Row`, or take random choices from a `drawing.Drawing`, and produce a `call.AcceptedCall`.
"""
