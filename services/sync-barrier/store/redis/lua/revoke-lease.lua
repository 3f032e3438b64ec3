-- Ends a lease, if it is alive, and deletes its nodes.
--
-- Input:  ARGV[1]  lease
-- Output: nil
-- @include end-lease

end_lease(ARGV[1])
