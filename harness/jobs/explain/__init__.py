"""What `explain` needs beside the statistics: pictures, and runs that verify a fix."""
